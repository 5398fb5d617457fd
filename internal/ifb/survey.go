package ifb

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// Obstacle returns a site that says why the interface's packets cannot go through an ifb, or the
// zero site if they can. It changes nothing.
func Obstacle(source netdev.Device) (site policy.Site, err error) {
	err = source.Namespace.Do(func() error {
		if hasIFB, err := kernelHasIFB(); !hasIFB || err != nil {
			site.Obstacle = "this kernel has no ifb device, in which arriving packets could wait"
			return err
		}
		if hasMirred, err := kernelHasMirred(); !hasMirred || err != nil {
			site.Obstacle = "this kernel has no mirred action, to send arriving packets where they could wait"
			return err
		}
		chain, err := ingressChain(source)
		if chain != "" {
			site.Obstacle = fmt.Sprintf("packets that wait in an ifb would bypass the nftables chain %s", chain)
			site.Remedy = "move that chain to the prerouting hook"
		}
		return err
	})
	if err != nil {
		return policy.Site{}, fmt.Errorf("look for a place to queue what %s receives: %w", source.Attrs().Name, err)
	}
	return site, nil
}

// kernelHasIFB asks for an ifb with an address that the driver refuses.
func kernelHasIFB() (bool, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = netdev.IFBPrefix+"probe", make(net.HardwareAddr, 6)
	return probed(netlink.LinkAdd(&netlink.Ifb{LinkAttrs: attrs}), unix.EADDRNOTAVAIL, unix.EOPNOTSUPP)
}

// kernelHasMirred asks for a mirred action with no settings, which the action refuses.
func kernelHasMirred() (bool, error) {
	actions := nl.NewRtAttr(nl.TCA_ACT_TAB, nil)
	actions.AddRtAttr(1, nil).AddRtAttr(nl.TCA_ACT_KIND, nl.ZeroTerminated("mirred"))
	request := nl.NewNetlinkRequest(unix.RTM_NEWACTION, unix.NLM_F_CREATE|unix.NLM_F_ACK)
	request.AddData(&nl.TcActionMsg{})
	request.AddData(actions)
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	if errors.Is(err, unix.EOPNOTSUPP) { // the kernel has no actions at all
		return false, nil
	}
	return probed(err, unix.EINVAL, unix.ENOENT)
}

// probed tells from the way in which a request failed whether the kernel has what it asked for.
func probed(err, ifPresent, ifAbsent error) (bool, error) {
	if errors.Is(err, ifPresent) || errors.Is(err, ifAbsent) {
		return errors.Is(err, ifPresent), nil
	}
	return false, err
}
