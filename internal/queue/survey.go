package queue

import (
	"errors"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/policy"
)

// Root says whose root qdisc packets would wait in.
type Root int

// The kinds of root qdisc.
const (
	RootDefault Root = iota // the kernel's, which nettb would replace
	RootOwn                 // nettb's, so some limit has it now
	RootForeign             // an administrator's, which any number of limits may use if it is fq
)

// Survey says how packets could wait at all the devices: as at the least able. Unless they cannot,
// it also returns each device's kind of root qdisc. It changes nothing.
func Survey(devices ...netdev.Device) (Queueing, []Root, error) { return surveyAll(devices, survey) }

// SurveyBeside is Survey for a new device beside each of these, whatever qdiscs they have.
func SurveyBeside(devices ...netdev.Device) (Queueing, error) {
	queueing, _, err := surveyAll(devices, func(device netdev.Device, _ qdisc.Qdisc) (Queueing, error) {
		return survey(device, qdisc.Qdisc{})
	})
	return queueing, err
}

func surveyAll(devices []netdev.Device, survey func(netdev.Device, qdisc.Qdisc) (Queueing, error)) (queueing Queueing, roots []Root, err error) {
	queueing.Qdisc = policy.FQ
	for _, device := range devices {
		var found Queueing
		err := withRoot(device, func(root qdisc.Qdisc) (err error) {
			roots = append(roots, kindOfRoot(root))
			found, err = survey(device, root)
			return err
		})
		if err != nil || found.Qdisc == policy.NoQdisc {
			return found, nil, err
		}
		if found.Qdisc == policy.HTB {
			queueing = found
		}
	}
	if queueing.Qdisc == policy.HTB && len(devices) > 1 {
		return Queueing{Obstacle: SeveralInterfaces}, nil, nil
	}
	return queueing, roots, nil
}

func kindOfRoot(root qdisc.Qdisc) Root {
	switch {
	case root.IsDefault():
		return RootDefault
	case isOwn(root):
		return RootOwn
	default:
		return RootForeign
	}
}

func survey(device netdev.Device, root qdisc.Qdisc) (Queueing, error) {
	withFQ, withHTB := Queueing{Qdisc: policy.FQ}, Queueing{Qdisc: policy.HTB, Obstacle: NoFQ}
	if root.IsDefault() {
		if hasFQ, err := kernelHas(device, "fq"); hasFQ || err != nil {
			return withFQ, err
		}
		if hasHTB, err := kernelHas(device, "htb"); hasHTB || err != nil {
			return withHTB, err
		}
		return Queueing{Obstacle: NoQdisc}, nil
	}
	if isOwn(root) && root.Kind == "htb" {
		return withHTB, nil
	}
	if isFQ, err := isAllFQ(device, root); isFQ || isOwn(root) || err != nil {
		return withFQ, err
	}
	return Queueing{Obstacle: ForeignQdisc, Interface: device.Attrs().Name, ForeignKind: root.Kind}, nil
}

// kernelHas asks for a qdisc with options that neither fq nor htb accepts. The error tells
// whether the kernel got as far as reading them, and the device keeps the qdisc that it has.
func kernelHas(device netdev.Device, kind string) (has bool, err error) {
	const spareHandle = Handle + 1<<16
	// An option of the wrong length would do too, but the kernel logs a warning for each.
	noBuckets := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	noBuckets.AddRtAttr(nl.TCA_FQ_BUCKETS_LOG, nl.Uint32Attr(0))
	err = device.KeepingQueueLength(func() error {
		err := qdisc.Put(device, qdisc.CreateOrChange, netlink.HANDLE_ROOT, spareHandle, kind, noBuckets)
		has = errors.Is(err, unix.ERANGE) || errors.Is(err, unix.EINVAL)
		if has || errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	})
	return has, err
}
