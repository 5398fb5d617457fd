// Package doctor finds out whether nettb can work on this machine. It tries each feature instead
// of reading version numbers, and changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/loader"
)

// A Result says how well a check went.
type Result string

// The results.
const (
	OK      Result = "ok"
	Warning Result = "warning" // nettb works, but not all of it
	Failed  Result = "failed"  // nettb cannot work
)

// A Check is one thing that was tried. Unless it is OK, its detail includes the way out.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
}

// Run makes all checks, or only the first if that finds no privileges.
func Run(ctx context.Context, l *loader.Loader) []Check {
	if _, err := l.Apply(ctx, nil, loader.ApplyOptions{DryRun: true}); errors.Is(err, os.ErrPermission) {
		return []Check{{"privileges", Failed, err.Error()}}
	}
	checks := append(checkProgram(), checkNetwork()...)
	dir := state.Dir(l.StateDir())
	return append(checks, checkCgroups(), checkFolder(dir), checkBPFFS(dir), checkLimits(ctx, l))
}

func checkCgroups() Check {
	root, err := cgroup.Root()
	if err != nil {
		return Check{"cgroups", Warning, err.Error()}
	}
	return Check{"cgroups", OK, "version 2 is mounted at " + root}
}

func checkLimits(ctx context.Context, l *loader.Loader) Check {
	limits, err := l.Status(ctx)
	if err != nil {
		return Check{"limits", Failed, err.Error()}
	}
	var broken, outdated int
	for _, limit := range limits {
		if limit.State == loader.Broken {
			broken++
		} else if limit.Outdated {
			outdated++
		}
	}
	all := display.Plural(len(limits), "limit")
	switch {
	case broken > 0:
		return Check{"limits", Warning, fmt.Sprintf("%d of %s broken; `nettb status` says why, and how to repair it", broken, all)}
	case outdated > 0:
		return Check{"limits", Warning, fmt.Sprintf("%d of %s on another build's program; run `nettb upgrade`", outdated, all)}
	case len(limits) == 0:
		return Check{"limits", OK, "none is set"}
	}
	return Check{"limits", OK, all + ", none broken or outdated"}
}
