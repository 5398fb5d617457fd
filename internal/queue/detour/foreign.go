package detour

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/internal/queue"
)

// Where each kind of filter keeps its actions, and a policer of the old style; from linux/pkt_cls.h.
var filterOptions = map[string]struct{ actions, policer uint16 }{
	"u32": {7, 6}, "basic": {3, 4}, "fw": {4, 2}, "bpf": {1, 2}, "matchall": {actions: 2}, "flower": {actions: 3},
}

const mostActions = 32 // TCA_ACT_MAX_PRIO

var shapingQdiscs = []string{"cake", "htb", "tbf", "hfsc", "netem"}

// ForeignShapers describes each filter of another tool's that limits what the interface receives: a
// policer, or a redirect to a device that shapes.
func ForeignShapers(source netdev.Device) (notes []string, err error) {
	name := source.Attrs().Name
	err = source.Namespace.Do(func() error {
		// The netlink library leaves out several kinds of filter, and the actions of others.
		filters, err := netdev.Dump(func() ([][]byte, error) {
			request := nl.NewNetlinkRequest(unix.RTM_GETTFILTER, unix.NLM_F_DUMP)
			request.AddData(&nl.TcMsg{Ifindex: int32(source.Attrs().Index), Parent: netlink.HANDLE_MIN_INGRESS})
			return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWTFILTER)
		})
		for _, filter := range filters {
			what, failure := shaperIn(source.Namespace, filter[nl.SizeofTcMsg:])
			if err = errors.Join(err, failure); what != "" {
				notes = append(notes, fmt.Sprintf(
					"another tool also limits what %s receives, with %s, and the lower rate wins; to end that, run `tc filter del dev %[1]s ingress pref %[3]d`",
					name, what, nl.DeserializeTcMsg(filter).Info>>16))
			}
		}
		return err
	})
	return slices.Compact(notes), err
}

func shaperIn(ns *netdev.Namespace, filter netdev.Attributes) (string, error) {
	const policer = "a police action"
	options, isKnown := filterOptions[filter.Text(nl.TCA_KIND)]
	if !isKnown {
		return "", nil
	} else if options.policer != 0 && len(filter.At(nl.TCA_OPTIONS, options.policer)) > 0 {
		return policer, nil
	}
	for order := range uint16(mostActions) {
		for _, found := range filter.At(nl.TCA_OPTIONS, options.actions, order+1) {
			switch action := netdev.Attributes(found); action.Text(nl.TCA_ACT_KIND) {
			case "police":
				return policer, nil
			case "mirred":
				if what, err := shaperBehind(ns, action); what != "" || err != nil {
					return what, err
				}
			}
		}
	}
	return "", nil
}

func shaperBehind(ns *netdev.Namespace, action netdev.Attributes) (string, error) {
	var mirred nl.TcMirred
	_, err := binary.Decode(slices.Concat(action.At(nl.TCA_ACT_OPTIONS, nl.TCA_MIRRED_PARMS)...), binary.NativeEndian, &mirred)
	if err != nil || mirred.Eaction != int32(netlink.TCA_EGRESS_REDIR) || mirred.Ifindex == 0 {
		return "", err
	}
	device, err := ns.DeviceAt(int(mirred.Ifindex))
	if errors.Is(err, netdev.ErrNoDevice) {
		return "", nil
	} else if err != nil || device.Type() != "ifb" {
		return "", err
	}
	root, err := qdisc.Get(device, netlink.HANDLE_ROOT)
	if !slices.Contains(shapingQdiscs, root.Kind) || root.Handle == queue.Handle {
		return "", err
	}
	return fmt.Sprintf("the %s qdisc of %s", root.Kind, device.Attrs().Name), nil
}
