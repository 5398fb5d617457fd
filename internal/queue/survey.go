package queue

import (
	"cmp"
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
		if queueing.Qdisc != policy.HTB {
			queueing = found
		}
	}
	if queueing.Qdisc == policy.HTB && len(devices) > 1 {
		return Queueing{Obstacle: SeveralInterfaces}, nil, nil
	}
	// One tree cannot share a rate between devices.
	queueing.Qdisc, queueing.AllowsTree = cmp.Or(queueing.Qdisc, policy.FQ), queueing.AllowsTree && len(devices) == 1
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
	if kindOfRoot(root) != RootForeign {
		return surveyKernel(device)
	}
	if isFQ, err := isAllFQ(device, root); isFQ || err != nil {
		return Queueing{Qdisc: policy.FQ}, err
	}
	return Queueing{Obstacle: ForeignQdisc, Interface: device.Attrs().Name, ForeignKind: root.Kind}, nil
}

func surveyKernel(device netdev.Device) (Queueing, error) {
	hasFQ, fqErr := kernelHas(device, "fq")
	hasHTB, htbErr := kernelHas(device, "htb")
	switch err := errors.Join(fqErr, htbErr); {
	case err != nil || !hasFQ && !hasHTB:
		return Queueing{Obstacle: NoQdisc}, err
	case !hasFQ:
		return Queueing{Qdisc: policy.HTB, Obstacle: NoFQ}, nil
	}
	hasTBF, err := kernelHas(device, "tbf")
	return Queueing{Qdisc: policy.FQ, AllowsTree: hasHTB && hasTBF}, err
}

// kernelHas asks for a qdisc with options that none of fq, htb and tbf accepts. The error tells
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
