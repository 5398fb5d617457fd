package detour

import (
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/internal/queue"
)

// Survey says how the interfaces' arriving packets could wait, each on a detour. It changes nothing.
func Survey(sources ...netdev.Device) (queueing queue.Queueing, err error) {
	for _, source := range sources {
		err = source.Namespace.Do(func() error {
			queueing, err = obstacleAt(source)
			return err
		})
		if err != nil {
			return queueing, fmt.Errorf("look for a place to queue what %s receives: %w", source.Attrs().Name, err)
		} else if queueing.Obstacle != "" {
			return queueing, nil
		}
	}
	return queue.SurveyBeside(sources...)
}

func obstacleAt(source netdev.Device) (queue.Queueing, error) {
	if hasVeth, err := kernelHasVeth(); !hasVeth || err != nil {
		return queue.Queueing{Obstacle: queue.NoVeth}, err
	}
	if hasMirred, err := kernelHasMirred(); !hasMirred || err != nil {
		return queue.Queueing{Obstacle: queue.NoMirred}, err
	}
	if clsact, err := qdisc.Get(source, netlink.HANDLE_CLSACT); clsact.SharesIngress || err != nil {
		return queue.Queueing{Obstacle: queue.SharedFilters, Interface: source.Attrs().Name}, err
	}
	return harmAt(source)
}

// kernelHasVeth asks for a veth with an address that the driver refuses.
func kernelHasVeth() (bool, error) {
	veth := newVeth(netdev.DetourPrefix+"probe", netdev.DetourPrefix+"prober")
	veth.HardwareAddr = make(net.HardwareAddr, 6)
	return probed(netlink.LinkAdd(veth), unix.EADDRNOTAVAIL, unix.EOPNOTSUPP)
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
