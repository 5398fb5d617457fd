package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// stage is a sender, a router and a receiver. The limit is on the router, as a UDP socket on the
// limited machine itself would be slowed down instead of flooding.
type stage struct {
	network *lab.Network
	limited *lab.End
	target  policy.Target
	loader  *loader.Loader
	bpffs   *os.File
}

func newStage() (*stage, error) {
	network, err := lab.Routed(lab.Options{Silent: true})
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "nettb-demo-")
	if err != nil {
		network.Close()
		return nil, fmt.Errorf("make a state folder: %w; set TMPDIR to a folder that exists", err)
	}
	s := &stage{network: network, loader: loader.New(loader.Options{StateDir: dir, DataDir: dir})}
	s.limitAt(network.RouterOut)
	if s.bpffs, err = newBPFFS(); err == nil {
		err = os.Symlink(fmt.Sprint("/proc/self/fd/", s.bpffs.Fd()), state.Dir(dir).Pins())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a bpffs: %w", err), s.close())
	}
	return s, nil
}

func (s *stage) limitAt(end *lab.End) { s.limited, s.target = end, policy.Target{Interface: end.Name} }

// newBPFFS makes a bpffs that is mounted nowhere. Like the lab's namespaces it is held only by a
// descriptor, so the kernel frees all that is pinned there however the process ends.
func newBPFFS() (*os.File, error) {
	config, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return nil, err
	}
	root, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	return os.NewFile(uintptr(root), "bpffs"), err
}

func (s *stage) close() error {
	s.network.Close()
	_ = s.bpffs.Close()
	return os.RemoveAll(s.loader.StateDir())
}

// command is what a user would type to set the limit: a line, and one for each rule.
func (s *stage) command(limit *policy.Limit) string {
	if limit == nil {
		return ""
	}
	line := func(settings []policy.Setting, start ...string) string {
		words := append([]string{"nettb set", s.target.String()}, start...)
		for _, setting := range settings {
			words = append(words, "--"+setting.Key, strings.Join(setting.Values, ","))
		}
		return strings.Join(words, " ")
	}
	lines := []string{line(limit.Settings())}
	for _, rule := range limit.Rules {
		lines = append(lines, line(rule.Settings(), "--rule", rule.Name))
	}
	return strings.Join(lines, "\n")
}

// withLimit calls work while the limit is in force, and then clears it.
func (s *stage) withLimit(ctx context.Context, limit policy.Limit, work func(loader.Status) error) error {
	var found []loader.Status
	err := s.limited.Do(func() (err error) {
		if err = s.loader.Set(ctx, s.target, policy.Egress, limit); err == nil {
			found, err = s.loader.Status(ctx, s.target)
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(found) != 1 || found[0].State != loader.Enforced {
		return errors.New("the kernel does not enforce the demo's limit; see `nettb doctor`")
	}
	if err := work(found[0]); err != nil {
		return err
	}
	return s.limited.Do(func() error {
		_, err := s.loader.Clear(ctx, found...)
		return err
	})
}

// probe sets a limit to see what the kernel makes of it.
func (s *stage) probe(ctx context.Context) (kernel Kernel, err error) {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return kernel, err
	}
	kernel.Release = unix.ByteSliceToString(system.Release[:])
	limit := policy.Limit{Buckets: policy.Buckets{Shared: policy.Bucket{Rate: policy.Rate{PerSecond: mbit}}}}
	err = s.withLimit(ctx, limit, func(status loader.Status) (err error) {
		kernel.Attach, kernel.Qdisc = status.Attach, status.Resolved.Qdisc
		kernel.IsJIT, err = isCompiled(status.Resolved)
		return err
	})
	return kernel, err
}

// isCompiled loads the program for a plan, and asks whether the kernel made machine code of it.
func isCompiled(resolved policy.Resolved) (bool, error) {
	set, program, err := maps.Load(maps.Config{Resolved: resolved, Serial: 1}, nil)
	if err != nil {
		return false, err
	}
	defer set.Close()
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return false, err
	}
	size, _ := info.JitedSize() // an interpreted program has none
	return size > 0, nil
}

// flows reads the limit's flow table, the busiest first.
func (s *stage) flows(limit loader.Status) ([]Flow, error) {
	table, err := s.loader.Flows(limit)
	var flows []Flow
	for _, f := range table {
		flows = append(flows, Flow{f.Protocol(), f.Src, f.Sport, f.Dst, f.Dport, f.Counters, f.LimitedBy})
	}
	slices.SortFunc(flows, func(a, b Flow) int {
		return cmp.Compare(b.Passed.Plus(b.Dropped).Bytes, a.Passed.Plus(a.Dropped).Bytes)
	})
	return flows, err
}
