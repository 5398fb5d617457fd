package hook

import (
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/policy"
)

const (
	filterName = "nettb"
	// This name tells a second limit on the device that the qdisc is nettb's too.
	ownerName = filterName + "+clsact"
)

func parentOf(side policy.Direction) uint32 {
	if side == policy.Ingress {
		return netlink.HANDLE_MIN_INGRESS
	}
	return netlink.HANDLE_MIN_EGRESS
}

func clsactOf(device netdev.Device) netlink.Qdisc {
	return &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: device.Attrs().Index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0),
	}}
}

func listFilters(device netdev.Device, sides ...policy.Direction) (filters []netlink.Filter, err error) {
	for _, side := range sides {
		list, err := netdev.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(device.Link, parentOf(side)) })
		if err != nil {
			return nil, fmt.Errorf("list filters: %w", err)
		}
		filters = append(filters, list...)
	}
	return filters, nil
}

// surveyClsact reports whether the clsact qdisc is, or will be, nettb's.
func surveyClsact(device netdev.Device, side policy.Direction) (bool, error) {
	existing, err := qdisc.Get(device, netlink.HANDLE_CLSACT)
	if existing.Kind == "" || err != nil {
		return true, err
	}
	if existing.Kind == "ingress" && side == policy.Egress {
		return false, fmt.Errorf("%s has an ingress qdisc, which leaves no egress hook on a kernel without tcx; "+
			"replace it with clsact, which takes the same filters", device.Attrs().Name)
	}
	filters, err := listFilters(device, policy.Egress, policy.Ingress)
	return slices.ContainsFunc(filters, func(filter netlink.Filter) bool {
		bpfFilter, ok := filter.(*netlink.BpfFilter)
		return ok && bpfFilter.Name == ownerName
	}), err
}

// handle tells this limit's filter from another's.
func (a Attachment) handle() uint32 {
	return crc32.ChecksumIEEE([]byte(filepath.Base(a.Pins)+a.Role)) | 1
}

func (a Attachment) ownFilter(filters []netlink.Filter) *netlink.BpfFilter {
	for _, filter := range filters {
		if own, ok := filter.(*netlink.BpfFilter); ok && own.Handle == a.handle() && strings.HasPrefix(own.Name, filterName) {
			return own
		}
	}
	return nil
}

func (a Attachment) attachClsact(device netdev.Device, program *ebpf.Program) error {
	place := firstPriority
	if a.IsLate {
		place = func(filters []netlink.Filter) uint16 { return priorityUpTo(lastPriority(filters)-1, filters) }
	}
	filter, err := a.newFilter(device, program, place)
	if err != nil {
		return err
	}
	return netlink.FilterReplace(filter)
}

// newFilter makes sure of the clsact qdisc, and describes the filter that replaces the attachment's
// old one, or else goes where place says.
func (a Attachment) newFilter(device netdev.Device, program *ebpf.Program, place func([]netlink.Filter) uint16) (*netlink.BpfFilter, error) {
	err := device.KeepingQueueLength(func() error { return netlink.QdiscAdd(clsactOf(device)) })
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, fmt.Errorf("add a clsact qdisc: %w", err)
	}
	filters, err := listFilters(device, a.Side)
	if err != nil {
		return nil, err
	}
	filter := &netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{
			LinkIndex: a.Index, Parent: parentOf(a.Side), Handle: a.handle(),
			Protocol: unix.ETH_P_ALL, Priority: place(filters),
		},
		Fd: program.FD(), Name: filterName, DirectAction: true,
	}
	if own := a.ownFilter(filters); own != nil {
		filter.Priority = own.Priority
	}
	if a.OwnsClsact {
		filter.Name = ownerName
	}
	return filter, nil
}

// firstPriority finds the earliest priority that no filter of another kind or protocol holds.
// Within a priority, the newest BPF filter runs first.
func firstPriority(filters []netlink.Filter) uint16 {
	priority := uint16(1)
	for _, filter := range filters { // in order of priority
		if blocks(filter, priority) {
			priority++
		}
	}
	return priority
}

func blocks(filter netlink.Filter, priority uint16) bool {
	return filter.Attrs().Priority == priority && (filter.Type() != "bpf" || filter.Attrs().Protocol != unix.ETH_P_ALL)
}

func (a Attachment) clsactPosition(device netdev.Device, program ebpf.ProgramID) (int, error) {
	filters, err := listFilters(device, a.Side)
	own := a.ownFilter(filters)
	if own == nil || own.Id != int(program) {
		return -1, err
	}
	return len(slices.DeleteFunc(filters[:slices.Index(filters, netlink.Filter(own))], isOwnFilter)), err
}

func (a Attachment) detachClsact(device netdev.Device) error {
	filters, err := listFilters(device, a.Side)
	if err != nil {
		return err
	}
	ownsClsact := a.OwnsClsact
	if own := a.ownFilter(filters); own != nil {
		ownsClsact = ownsClsact || own.Name == ownerName
		if err := netlink.FilterDel(own); err != nil {
			return fmt.Errorf("delete the filter: %w", err)
		}
	}
	existing, err := qdisc.Get(device, netlink.HANDLE_CLSACT)
	if !ownsClsact || existing.Kind != "clsact" {
		return err
	}
	if filters, err = listFilters(device, policy.Egress, policy.Ingress); len(filters) > 0 || err != nil {
		return err
	}
	return netlink.QdiscDel(clsactOf(device))
}
