package queue

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/qdisc"
	"github.com/nettb/nettb/policy"
)

// Survey says how packets could wait at all the devices: as at the least able. It changes nothing.
func Survey(devices ...netdev.Device) (policy.Site, error) { return surveyAll(devices, survey) }

// SurveyBeside is Survey for a new device beside each of these, whatever qdiscs they have.
func SurveyBeside(devices ...netdev.Device) (policy.Site, error) {
	return surveyAll(devices, func(device netdev.Device, _ qdisc.Qdisc) (policy.Site, error) {
		return survey(device, qdisc.Qdisc{})
	})
}

func surveyAll(devices []netdev.Device, survey func(netdev.Device, qdisc.Qdisc) (policy.Site, error)) (policy.Site, error) {
	site := policy.Site{Waiter: policy.FQ}
	for _, device := range devices {
		var found policy.Site
		err := withRoot(device, func(root qdisc.Qdisc) (err error) {
			found, err = survey(device, root)
			return err
		})
		if err != nil || found.Waiter == policy.NoWaiter {
			return found, err
		}
		if found.Waiter == policy.HTB {
			site = found
		}
	}
	if site.Waiter == policy.HTB && len(devices) > 1 {
		return policy.Site{Obstacle: site.Obstacle + ", and htb cannot share a rate between interfaces"}, nil
	}
	return site, nil
}

func survey(device netdev.Device, root qdisc.Qdisc) (policy.Site, error) {
	withHTB := policy.Site{Waiter: policy.HTB, Obstacle: "this kernel has no fq qdisc"}
	if root.IsDefault() {
		if hasFQ, err := kernelHas(device, "fq"); hasFQ || err != nil {
			return policy.Site{Waiter: policy.FQ}, err
		}
		if hasHTB, err := kernelHas(device, "htb"); hasHTB || err != nil {
			return withHTB, err
		}
		return policy.Site{Obstacle: "this kernel has neither the fq nor the htb qdisc"}, nil
	}
	if isOwn(root) && root.Kind == "htb" {
		return withHTB, nil
	}
	if isFQ, err := isAllFQ(device, root); isFQ || isOwn(root) || err != nil {
		return policy.Site{Waiter: policy.FQ}, err
	}
	return policy.Site{
		Obstacle: fmt.Sprintf("the root qdisc of %s (%s) is not nettb's", device.Attrs().Name, root.Kind),
		Remedy:   "remove it",
	}, nil
}

// kernelHas asks for a qdisc with options that neither fq nor htb accepts. The error tells
// whether the kernel got as far as reading them, and the device keeps the qdisc that it has.
func kernelHas(device netdev.Device, kind string) (has bool, err error) {
	const spareHandle = Handle + 1<<16
	tooShort := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	tooShort.AddRtAttr(nl.TCA_FQ_PLIMIT, []byte{0})
	err = device.KeepingQueueLength(func() error {
		err := qdisc.Put(device, qdisc.CreateOrChange, netlink.HANDLE_ROOT, spareHandle, kind, tooShort)
		has = errors.Is(err, unix.ERANGE) || errors.Is(err, unix.EINVAL)
		if has || errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	})
	return has, err
}
