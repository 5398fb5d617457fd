// Package qdisc provides the queue in which a limit's packets wait: fq, or HTB where the kernel
// has no fq. It replaces only the kernel's default qdisc, and removes only its own.
package qdisc

import (
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// A queue that was filled at one rate can hold traffic up at a very different one. If that may
// last longer than LongestStall, the qdisc is made anew.
const (
	LongestStall = 250 * time.Millisecond
	LargeChange  = 4
)

// Queue is one way of making a limit's packets wait. Its methods run inside the device's namespace.
type Queue interface {
	// prepare makes the queue fit for both the old policy and the new. It returns how many packets
	// were lost with a queue that had to go.
	prepare(device netdev.Device, root Qdisc) (lost uint32, err error)
	// prune removes what only the old policy needed.
	prune(device netdev.Device, root Qdisc) (lost uint32, err error)
	// fault says what is wrong with the queue, or nothing.
	fault(device netdev.Device, root Qdisc) (string, error)
}

// For returns the queue that config needs, or nil if none of its packets wait.
func For(config maps.Config) Queue {
	switch {
	case config.Plan.Observe:
		return nil
	case config.Plan.Waiter == policy.FQ:
		return sizeFQ(config)
	case config.Plan.Waiter == policy.HTB:
		return layOutHTB(config)
	default:
		return nil
	}
}

// IsOwn reports whether the qdisc is nettb's.
func (q Qdisc) IsOwn() bool { return q.Handle == maps.QdiscHandle }

func (q Qdisc) isDefault() bool { return q.Handle == 0 }

// withRoot runs work inside the device's namespace, with its root qdisc.
func withRoot(device netdev.Device, work func(root Qdisc) error) error {
	err := device.Namespace.Do(func() error {
		root, err := Get(device, netlink.HANDLE_ROOT)
		if err != nil {
			return err
		}
		return work(root)
	})
	if err != nil {
		return fmt.Errorf("qdisc of %s: %w", device.Attrs().Name, err)
	}
	return nil
}

// Survey says how packets could wait at the device, and returns its root qdisc. It changes nothing.
func Survey(device netdev.Device) (site policy.Site, root Qdisc, err error) {
	err = withRoot(device, func(found Qdisc) error {
		root = found
		site, err = survey(device, root)
		return err
	})
	return site, root, err
}

func survey(device netdev.Device, root Qdisc) (policy.Site, error) {
	withHTB := policy.Site{Waiter: policy.HTB, Obstacle: "this kernel has no fq qdisc"}
	if root.isDefault() {
		if hasFQ, err := kernelHas(device, "fq"); hasFQ || err != nil {
			return policy.Site{Waiter: policy.FQ}, err
		}
		if hasHTB, err := kernelHas(device, "htb"); hasHTB || err != nil {
			return withHTB, err
		}
		return policy.Site{Obstacle: "this kernel has neither the fq nor the htb qdisc"}, nil
	}
	if root.IsOwn() && root.Kind == "htb" {
		return withHTB, nil
	}
	if isFQ, err := isAllFQ(device, root); isFQ || root.IsOwn() || err != nil {
		return policy.Site{Waiter: policy.FQ}, err
	}
	return policy.Site{
		Obstacle: fmt.Sprintf("the root qdisc of %s (%s) is not nettb's", device.Attrs().Name, root.Kind),
		Remedy:   "remove it",
	}, nil
}

// kernelHas asks for a qdisc with options that neither fq nor htb accepts. The error tells
// whether the kernel got as far as reading them.
func kernelHas(device netdev.Device, kind string) (has bool, err error) {
	tooShort := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	tooShort.AddRtAttr(nl.TCA_FQ_PLIMIT, []byte{0})
	err = device.KeepingQueueLength(func() error {
		err := put(device, create, netlink.HANDLE_ROOT, maps.QdiscHandle, kind, tooShort)
		has = errors.Is(err, unix.ERANGE) || errors.Is(err, unix.EINVAL)
		if has || errors.Is(err, unix.ENOENT) {
			return nil
		}
		return err
	})
	return has, err
}

// Prepare installs or resizes the queue ahead of a new policy. It returns how many
// waiting packets went with a qdisc that it had to replace.
func Prepare(device netdev.Device, queue Queue) (lost uint32, err error) {
	err = withRoot(device, func(root Qdisc) error {
		lost, err = queue.prepare(device, root)
		return err
	})
	return lost, err
}

// Prune removes what the queue no longer needs, once the new policy is in force. It returns how
// many waiting packets went with that.
func Prune(device netdev.Device, queue Queue) (lost uint32, err error) {
	err = withRoot(device, func(root Qdisc) error {
		lost, err = queue.prune(device, root)
		return err
	})
	return lost, err
}

// Empty makes the queue anew, if it is nettb's. It returns how many packets went with the old one:
// those that waited there, and those in its count of drops.
func Empty(device netdev.Device, queue Queue) (lost uint32, err error) {
	err = withRoot(device, func(root Qdisc) error {
		if !root.IsOwn() {
			return nil
		}
		if err := remove(device, netlink.HANDLE_ROOT, root.Handle); err != nil {
			return err
		}
		lost = root.Packets + root.Drops
		_, err := queue.prepare(device, Qdisc{})
		return err
	})
	return lost, err
}

// Inspect returns the root qdisc, and what is wrong with it as this queue, if anything.
func Inspect(device netdev.Device, queue Queue) (root Qdisc, fault string, err error) {
	err = withRoot(device, func(found Qdisc) error {
		root = found
		fault, err = queue.fault(device, root)
		return err
	})
	return root, fault, err
}

// Drops returns how many packets the device's root qdisc has dropped, or 0 if it cannot be read.
func Drops(device netdev.Device) (drops int64) {
	_ = withRoot(device, func(root Qdisc) error {
		drops = int64(root.Drops)
		return nil
	})
	return drops
}

// Remove deletes nettb's qdisc, if it is there and isUnwanted agrees, which brings the default one
// back. It returns how many waiting packets went with it.
func Remove(device netdev.Device, isUnwanted func() bool) (lost uint32, err error) {
	err = withRoot(device, func(root Qdisc) error {
		if !root.IsOwn() || !isUnwanted() {
			return nil
		}
		lost = root.Packets
		return remove(device, netlink.HANDLE_ROOT, root.Handle)
	})
	return lost, err
}

// installRoot puts in a root qdisc of nettb's, in place of the default one or its own.
func installRoot(device netdev.Device, old Qdisc, kind string, options *nl.RtAttr) (lost uint32, err error) {
	if old.IsOwn() {
		if err := remove(device, netlink.HANDLE_ROOT, old.Handle); err != nil {
			return 0, err
		}
		lost = old.Packets
	}
	return lost, device.KeepingQueueLength(func() error {
		return put(device, create, netlink.HANDLE_ROOT, maps.QdiscHandle, kind, options)
	})
}
