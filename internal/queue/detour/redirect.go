package detour

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
)

// The programs on the pair are filters that have the id of the redirect's program for their handle,
// so the kernel alone says whether they belong together.

// Programs are those of bpf/redirect.c, for the detours of one limit.
type Programs struct{ bpf.RedirectObjects }

// Load loads the programs for some interfaces, which all have an Ethernet header or all lack one.
func Load(sources []netdev.Device, hasEthernet bool) (*Programs, error) {
	spec, err := bpf.LoadRedirect()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{bpf.RedirectMapHandovers, bpf.RedirectMapVeths, bpf.RedirectMapSources} {
		spec.Maps[name].MaxEntries = uint32(len(sources))
	}
	offset, mask := bridgeFirewallFlag(sources)
	err = errors.Join(spec.Variables[bpf.RedirectVarBridgeFirewallAt].Set(offset), spec.Variables[bpf.RedirectVarBridgeFirewallMask].Set(mask))
	if hasEthernet && err == nil {
		err = spec.Variables[bpf.RedirectVarHasEthernet].Set(uint32(1))
	}
	var programs Programs
	if err == nil {
		err = spec.LoadAndAssign(&programs.RedirectObjects, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("load the programs that make a download wait: %w", err)
	}
	return &programs, nil
}

// Connect sends the redirect's packets through its pair, in place of an earlier redirect of that name.
// It attaches the entry too, at the head of the hook, so call it once the limiter is there.
func (p *Programs) Connect(redirect hook.Redirect, entry hook.Attachment) error {
	source := redirect.Device
	err := source.Namespace.Do(func() error {
		pair, err := findPair(source.Namespace, redirect.Name)
		if err != nil {
			return err
		}
		for _, step := range []func() error{
			func() error { return p.introduce(source, pair) },
			func() error { return entry.Detach(&source) },
			func() error { return entry.Attach(source, p.NettbEntry) },
			func() error { return p.equip(pair) },
			pair.setUp,
			func() error { return redirect.Attach(p.NettbRedirect, pair.Veth) },
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	// The kernel cannot be asked for these two ahead of time, as it can for veth and mirred.
	if errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("%w; run `modprobe -a sch_ingress cls_bpf`, or use mode police", err)
	}
	if err != nil {
		return fmt.Errorf("redirect %s to its veth: %w", source.Attrs().Name, err)
	}
	return nil
}

func (p *Programs) introduce(source netdev.Device, pair Pair) error {
	index := func(device netdev.Device) uint32 { return uint32(device.Attrs().Index) }
	return errors.Join(
		p.Handovers.Put(index(source), [][]byte{make([]byte, p.Handovers.ValueSize())}),
		p.Veths.Put(index(source), index(pair.Veth)),
		p.Sources.Put(index(pair.Peer), index(source)))
}

// A post is a hook of the pair's.
type post struct {
	device netdev.Device
	parent uint32
}

// posts starts with the return's. The others have a receipt.
func (p Pair) posts() []post {
	return []post{{p.Peer, netlink.HANDLE_MIN_INGRESS}, {p.Peer, netlink.HANDLE_MIN_EGRESS}, {p.Veth, netlink.HANDLE_MIN_EGRESS}}
}

func (p post) filters() ([]netlink.Filter, error) {
	return netdev.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(p.device.Link, p.parent) })
}

// has reports whether the post has the filter that belongs to a redirect's program.
func (p post) has(redirect ebpf.ProgramID) (bool, error) {
	filters, err := p.filters()
	return slices.ContainsFunc(filters, func(filter netlink.Filter) bool {
		return filter.Type() == "bpf" && ebpf.ProgramID(filter.Attrs().Handle) == redirect
	}), err
}

// put adds the filter before it deletes the old ones, so that no packet finds the post empty.
func (p post) put(program *ebpf.Program, redirect ebpf.ProgramID) error {
	index := p.device.Attrs().Index
	err := netlink.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT}})
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	old, err := p.filters()
	if err != nil {
		return err
	}
	err = netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: p.parent, Handle: uint32(redirect), Protocol: unix.ETH_P_ALL, Priority: 1},
		Fd:          program.FD(), Name: "nettb", DirectAction: true,
	})
	for _, filter := range old {
		if err == nil {
			err = netlink.FilterDel(filter)
		}
	}
	return err
}

func (p *Programs) equip(pair Pair) error {
	info, err := p.NettbRedirect.Info()
	if err != nil {
		return err
	}
	id, _ := info.ID()
	for i, program := range []*ebpf.Program{p.NettbReturn, p.NettbReceipt, p.NettbReceipt} {
		if err := pair.posts()[i].put(program, id); err != nil {
			return err
		}
	}
	return nil
}

// Disconnect lets the redirect's packets go on at once again.
func Disconnect(redirect hook.Redirect) error {
	if err := redirect.Device.Namespace.Do(redirect.Detach); err != nil {
		return fmt.Errorf("end the redirect of %s: %w", redirect.Device.Attrs().Name, err)
	}
	return nil
}

// Report is the state of a detour.
type Report struct {
	// Device is what the device in which packets wait is called, or would be.
	Device string
	// Fault says why packets do not get to wait, if they do not.
	Fault string
	// Harm says what the detour does to the traffic or to the firewall, if anything.
	Harm string
	// StrangersBefore and StrangersAfter are those of hook.Redirect.Strangers.
	StrangersBefore, StrangersAfter bool
}

// Inspect asks the kernel whether the redirect's packets go through its pair.
func Inspect(redirect hook.Redirect) (report Report, err error) {
	source := redirect.Device
	report.Device = vethName(redirect.Name)
	err = source.Namespace.Do(func() error {
		pair, err := findPair(source.Namespace, redirect.Name)
		if errors.Is(err, netdev.ErrNoDevice) || errors.Is(err, errSplit) {
			report.Fault = fmt.Sprintf("its device %s is gone", report.Device)
			return nil
		} else if err != nil {
			return err
		}
		report.Device = pair.Veth.Attrs().Name
		if err := report.check(redirect, pair.posts()); err != nil {
			return err
		}
		returns, err := pair.posts()[0].filters()
		if len(returns) == 0 && isUp(pair.Veth) && isUp(pair.Peer) {
			report.Harm = fmt.Sprintf("the filter on %s is gone, so packets that wait do not come back", pair.Peer.Attrs().Name)
		} else if report.Fault == "" && err == nil {
			var queueing queue.Queueing
			queueing, err = harmAt(source)
			report.Harm = queueing.Explained().Obstacle
		}
		return err
	})
	return report, err
}

// check fills in what does not depend on the kind of device.
func (r *Report) check(redirect hook.Redirect, posts []post) error {
	program, err := redirect.Program()
	if err != nil {
		return err
	}
	for _, at := range posts {
		switch isThere, err := at.has(program); {
		case err != nil:
			return err
		case !isUp(at.device):
			r.Fault = fmt.Sprintf("its device %s is down", at.device.Attrs().Name)
			return nil
		case !isThere:
			r.Fault = fmt.Sprintf("the redirect to its device %s is gone", r.Device)
			return nil
		}
	}
	r.StrangersBefore, r.StrangersAfter, err = redirect.Strangers()
	return err
}
