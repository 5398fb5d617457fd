// Package run limits the traffic of one command and its children.
//
// The command gets a cgroup of its own, and a rule for it in a temporary limit on each interface that
// it uses. Commands share that limit, as an interface has only one queue to wait in.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Options say how a command is limited.
type Options struct {
	Loader *loader.Loader
	// Interfaces are the only ones on which it is limited. With none, that is all but the loopback.
	Interfaces []policy.Target
	// Rates hold on each interface. A direction that has none is left alone.
	Rates map[policy.Direction]policy.Rate
	// Note is told where the limit is not as asked, before the command starts and while it runs.
	Note func(string)
}

// Run runs a command under its limits, and removes them. If the command has run, it returns how that
// ended, and an error is about what was left behind.
func Run(ctx context.Context, command Command, options Options) (ended *os.ProcessState, err error) {
	caller, err := findCaller()
	if err != nil {
		return nil, err
	}
	signals := catchSignals()
	defer signal.Stop(signals)

	name := path.Base(command.Args[0])
	k, err := newKeeper(ctx, options, os.Getpid(), name)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, k.end()) }()
	var keeping sync.WaitGroup
	// A signal may end the caller's context, and the command may outlive that signal.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	links, err := watchLinks(running)
	if err != nil {
		return nil, err
	}
	if err := k.start(ctx); err != nil {
		return nil, err
	}
	if len(signals) > 0 {
		return nil, fmt.Errorf("%s before the command started", <-signals)
	}
	ended, err = command.supervise(caller, k.homes[0].group.folder, signals, func(pid int) {
		k.family.command = pid
		keeping.Go(func() { k.keep(running, links) })
	})
	stop()
	if keeping.Wait(); ended != nil {
		k.bequeath(name)
	}
	return ended, err
}

// newKeeper makes the command's first home, below the cgroup of a process.
func newKeeper(ctx context.Context, options Options, pid int, name string) (*keeper, error) {
	if err := cmp.Or(enforce.NeedAdmin(), enforce.NeedLoading()); err != nil {
		return nil, err
	}
	if _, err := cgroup.Root(); err != nil {
		return nil, errors.New("nettb run needs cgroup v2, which is not mounted here; " +
			"`ip netns exec` hides it, and `nsenter --net=/run/netns/NAME` does not")
	}
	parent, err := cgroupOf(pid)
	if err != nil {
		return nil, err
	}
	k := &keeper{Options: options, interfaces: map[int]string{}}
	// Only one rule of a limit applies to a packet, so a run inside another needs a second limit.
	if err := k.join(fmt.Sprint("run ", strings.Count(parent, namePrefix))); err != nil {
		return nil, err
	}
	if k.family, err = newFamily(pid); err != nil {
		k.say("a process that moves to another cgroup is not limited there: " + err.Error())
	}
	k.old.isBehind = k.family.isAdopted
	if _, err = k.build(ctx, parent, &Summary{name, options.Rates[policy.Egress], options.Rates[policy.Ingress]}); err != nil {
		return nil, errors.Join(err, k.end())
	}
	if _, isLimited := options.Rates[policy.Ingress]; !isLimited {
		k.tally, _ = newTally(k.homes[0].group.folder) // it only gives advice
	}
	return k, nil
}

// join gives the keeper the temporary limits of that name, and its bell.
func (k *keeper) join(holder string) (err error) {
	k.holder, k.dir, k.said = holder, state.Dir(k.Loader.StateDir()), map[string]bool{}
	if k.limits, k.endLimits, err = k.Loader.Temporary(holder); err != nil {
		return err
	}
	if k.bell, err = newBell(); err != nil {
		return errors.Join(err, k.endLimits())
	}
	return nil
}

// end removes all that the keeper has made, but for what an heir has.
func (k *keeper) end() error {
	if k.noteDownload(); !k.hasHeir && len(k.homes) > 0 && len(k.company()) > 0 {
		// An interface may be gone by now. A rule that stays goes with the next change.
		_, _ = k.limits.Apply(context.Background(), k.requests(k.leave), loader.ApplyOptions{KeepGoing: true})
	}
	err := errors.Join(k.endLimits(), k.bell.close(), k.tally.close(), k.closeSpare())
	for _, h := range k.homes {
		if k.hasHeir && h.group != nil {
			h.group.abandon()
			h.group = nil
		}
		err = errors.Join(err, h.close())
	}
	return err
}

// company names the cgroups of the other commands that are running under a limit.
func (k *keeper) company() []string {
	names, _ := shelfOf(k.dir).IDs()
	return slices.DeleteFunc(names, func(name string) bool {
		return !k.dir.IsHeld(name) || slices.ContainsFunc(k.homes, func(h *home) bool { return path.Base(h.path) == name })
	})
}
