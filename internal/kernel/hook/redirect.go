package hook

import (
	"math"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Redirect is a filter that sends the arriving packets which its program matches to another device.
// That ends their way through the hook, so it runs last: as a clsact filter even where there is
// tcx, which runs earlier. Its methods must run inside the device's namespace.
type Redirect struct {
	Device netdev.Device
	// Name tells this redirect from another.
	Name string
	// OwnsClsact is set if nettb made the clsact qdisc, and so removes it with the last filter.
	OwnsClsact bool
}

// WouldOwnClsact reports whether the device's clsact qdisc is, or would be, nettb's.
func WouldOwnClsact(device netdev.Device) (owns bool, err error) {
	err = device.Namespace.Do(func() error {
		owns, err = surveyClsact(device, policy.Ingress)
		return err
	})
	return owns, err
}

// attachment has no pins: their name only tells its filter from others.
func (r Redirect) attachment() Attachment {
	return Attachment{Hook{Address: r.Device.Address(), Side: policy.Ingress, Method: Clsact, OwnsClsact: r.OwnsClsact}, r.Name}
}

// find returns the ingress filters, and the redirect's own among them, if it is there.
func (r Redirect) find() (filters []netlink.Filter, own *netlink.BpfFilter, err error) {
	filters, err = listFilters(r.Device, policy.Ingress)
	return filters, r.attachment().ownFilter(filters), err
}

func isOwnFilter(filter netlink.Filter) bool {
	bpfFilter, isBPF := filter.(*netlink.BpfFilter)
	return isBPF && strings.HasPrefix(bpfFilter.Name, filterName)
}

// Program returns the redirect's program, or 0 if the redirect is not there.
func (r Redirect) Program() (ebpf.ProgramID, error) {
	_, own, err := r.find()
	if own == nil {
		return 0, err
	}
	return ebpf.ProgramID(own.Id), err
}

// Attach puts the redirect in place, replacing an earlier one of its name in one step. It uses the
// mirred action, which unlike bpf_redirect stops short of a device that is down.
func (r Redirect) Attach(program *ebpf.Program, to netdev.Device) error {
	filter, err := r.attachment().newFilter(r.Device, program, lastPriority)
	if err != nil {
		return err
	}
	// The netlink library gives a BPF filter no actions.
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_FD, nl.Uint32Attr(uint32(program.FD())))
	options.AddRtAttr(nl.TCA_BPF_NAME, nl.ZeroTerminated(filter.Name))
	mirred := []netlink.Action{netlink.NewMirredAction(to.Attrs().Index)}
	if err := netlink.EncodeActions(options.AddRtAttr(nl.TCA_BPF_ACT, nil), mirred); err != nil {
		return err
	}
	request := nl.NewNetlinkRequest(unix.RTM_NEWTFILTER, unix.NLM_F_CREATE|unix.NLM_F_ACK)
	request.AddData(&nl.TcMsg{
		Ifindex: int32(filter.LinkIndex), Parent: filter.Parent, Handle: filter.Handle,
		Info: netlink.MakeHandle(filter.Priority, nl.Swap16(filter.Protocol)),
	})
	request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated("bpf")))
	request.AddData(options)
	_, err = request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func lastPriority(filters []netlink.Filter) uint16 { return priorityUpTo(math.MaxUint16, filters) }

// priorityUpTo finds the latest priority that no filter of another kind or protocol holds.
func priorityUpTo(priority uint16, filters []netlink.Filter) uint16 {
	for _, filter := range slices.Backward(filters) {
		if blocks(filter, priority) {
			priority--
		}
	}
	return priority
}

// Strangers reports whether programs or filters that are not nettb's run before the redirect, where
// they can keep packets from it, and whether any run after it, where no packet comes.
func (r Redirect) Strangers() (before, after bool, err error) {
	filters, own, err := r.find()
	isStranger := func(filter netlink.Filter) bool { return !isOwnFilter(filter) }
	if at := slices.Index(filters, netlink.Filter(own)); at >= 0 {
		before, after = slices.ContainsFunc(filters[:at], isStranger), slices.ContainsFunc(filters[at:], isStranger)
	}
	// A kernel without tcx fails here, and has no such programs.
	if attached, err := link.QueryPrograms(link.QueryOptions{Target: r.Device.Attrs().Index, Attach: ebpf.AttachTCXIngress}); err == nil {
		before = before || slices.ContainsFunc(attached.Programs, isStrangersProgram)
	}
	return before, after, err
}

// isStrangersProgram is false if the caller may not look.
func isStrangersProgram(attached link.AttachedProgram) bool {
	program, err := ebpf.NewProgramFromID(attached.ID)
	if err != nil {
		return false
	}
	defer program.Close()
	info, err := program.Info()
	return err == nil && !strings.HasPrefix(info.Name, filterName)
}

// Detach removes the redirect, if it is there, and a clsact qdisc of nettb's that is then empty.
func (r Redirect) Detach() error { return r.attachment().detachClsact(r.Device) }
