package ifb

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
)

// The redirect works with a second program, its receipt, which runs on the ifb and tells it that
// packets arrive there. The receipt's filter has the id of the redirect's program for its handle,
// so the kernel alone says whether the two belong together.

// Connect sends the redirect's packets to its ifb. It replaces an earlier redirect in one step.
func Connect(redirect hook.Redirect) error {
	source := redirect.Device
	err := source.Namespace.Do(func() error {
		device, err := Find(source.Namespace, redirect.Name)
		if err != nil {
			return err
		}
		if err := attach(redirect, device); err != nil {
			return err
		}
		_, others, err := findReceipt(redirect, device)
		for _, old := range others {
			err = errors.Join(err, netlink.FilterDel(old))
		}
		return err
	})
	// The kernel cannot be asked for these two ahead of time, as it can for ifb and mirred.
	if errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("%w; run `modprobe -a sch_ingress cls_bpf`, or use mode police", err)
	}
	if err != nil {
		return fmt.Errorf("redirect %s to its ifb: %w", source.Attrs().Name, err)
	}
	return nil
}

// attach puts the new receipt beside the old one, so that no packet goes unanswered on the way.
func attach(redirect hook.Redirect, device netdev.Device) error {
	var objects bpf.RedirectObjects
	if err := bpf.LoadRedirectObjects(&objects, nil); err != nil {
		return err
	}
	defer objects.Close()
	index := device.Attrs().Index
	if err := objects.Ifb.Put(uint32(0), uint32(index)); err != nil {
		return err
	}
	info, err := objects.NettbRedirect.Info()
	if err != nil {
		return err
	}
	id, _ := info.ID()
	err = netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	err = netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{
			LinkIndex: index, Parent: netlink.HANDLE_MIN_EGRESS, Handle: uint32(id), Protocol: unix.ETH_P_ALL, Priority: 1,
		},
		Fd: objects.NettbReceipt.FD(), Name: "nettb", DirectAction: true,
	})
	if err != nil {
		return err
	}
	return redirect.Attach(objects.NettbRedirect, device)
}

// findReceipt returns the receipt of the redirect that is in place, or nil, and the ifb's other filters.
func findReceipt(redirect hook.Redirect, device netdev.Device) (receipt *netlink.BpfFilter, others []netlink.Filter, err error) {
	program, err := redirect.Program()
	if err != nil {
		return nil, nil, err
	}
	filters, err := netdev.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(device.Link, netlink.HANDLE_MIN_EGRESS) })
	others = slices.DeleteFunc(filters, func(filter netlink.Filter) bool {
		candidate, isBPF := filter.(*netlink.BpfFilter)
		if !isBPF || ebpf.ProgramID(candidate.Handle) != program {
			return false
		}
		receipt = candidate
		return true
	})
	return receipt, others, err
}

// Disconnect lets the redirect's packets go on at once again.
func Disconnect(redirect hook.Redirect) error {
	if err := redirect.Device.Namespace.Do(redirect.Detach); err != nil {
		return fmt.Errorf("end the redirect of %s: %w", redirect.Device.Attrs().Name, err)
	}
	return nil
}

// Report is the state of a redirect and its ifb.
type Report struct {
	// Fault says why packets do not reach the ifb, if they do not.
	Fault string
	// Firewall has an Obstacle if the firewall has since changed so that the redirect harms it.
	Firewall queue.Site
	// StrangersBefore and StrangersAfter are those of hook.Redirect.Strangers.
	StrangersBefore, StrangersAfter bool
}

// Inspect asks the kernel whether the redirect's packets reach its ifb.
func Inspect(redirect hook.Redirect) (report Report, err error) {
	source := redirect.Device
	err = source.Namespace.Do(func() error {
		if report.Fault, err = fault(redirect); report.Fault != "" || err != nil {
			return err
		}
		if report.Firewall, err = firewallObstacle(source); err != nil {
			return err
		}
		report.StrangersBefore, report.StrangersAfter, err = redirect.Strangers()
		return err
	})
	return report, err
}

func fault(redirect hook.Redirect) (string, error) {
	device, err := Find(redirect.Device.Namespace, redirect.Name)
	switch {
	case errors.Is(err, netdev.ErrNoDevice):
		return fmt.Sprintf("its ifb device %s is gone", redirect.Name), nil
	case err != nil:
		return "", err
	case !isUp(device):
		return fmt.Sprintf("its ifb device %s is down", redirect.Name), nil
	}
	if receipt, _, err := findReceipt(redirect, device); receipt != nil || err != nil {
		return "", err
	}
	return fmt.Sprintf("the redirect to its ifb device %s is gone", redirect.Name), nil
}
