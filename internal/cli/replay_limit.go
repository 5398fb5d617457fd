package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/policy"
)

// planReplay plans for a kernel with fq, as no real qdisc is involved.
func (a *app) planReplay(ctx context.Context, f *replayFlags) error {
	entry, err := a.replayEntry(ctx, f)
	if err != nil {
		return err
	}
	if rate := entry.Limit.Shared.Rate; rate.Follows() {
		return usagef("rate %s follows a line, which a capture does not have: give a fixed rate", rate)
	} else if entry.Limit.Latency {
		a.warnf("latency needs both directions of a real interface, so no round trip is measured")
	}
	if f.Resolved, err = entry.Limit.Resolve(policy.Queueing{Qdisc: policy.FQ}); err != nil {
		return usageError{err}
	}
	f.MaxFlows, f.Direction = entry.Limit.MaxFlows, entry.Direction
	for _, warning := range entry.Limit.Hidden() {
		a.warnf("%s", warning)
	}
	return nil
}

// replayEntry returns the limit of the flags, or that of the config file which they choose.
func (a *app) replayEntry(ctx context.Context, f *replayFlags) (entry config.Entry, err error) {
	if f.ingress {
		entry.Direction = policy.Ingress
	}
	if f.config == "" {
		entry.Limit, err = f.limit.limit(entry.Direction)
		return entry, err
	}
	file, err := a.loadConfig(ctx, f.config)
	if err != nil {
		return entry, err
	}
	chosen := slices.DeleteFunc(slices.Clone(file.Entries), func(e config.Entry) bool {
		return f.target != "" && e.Target.String() != f.target || f.ingress && e.Direction != policy.Ingress
	})
	if len(chosen) == 2 && chosen[0].Target == chosen[1].Target {
		chosen = slices.DeleteFunc(chosen, func(e config.Entry) bool { return e.Direction == policy.Ingress })
	}
	if len(chosen) != 1 {
		return entry, noSingleEntry(file)
	}
	return chosen[0], nil
}

func noSingleEntry(file *config.File) error {
	const most = 8
	if len(file.Entries) == 0 {
		return usagef("%s holds no limit: add one, or use the limit flags", file.Name)
	}
	var choices []string
	for _, entry := range file.Entries[:min(len(file.Entries), most)] {
		choices = append(choices, "--target "+entry.Target.String()+map[policy.Direction]string{policy.Ingress: " --ingress"}[entry.Direction])
	}
	if len(file.Entries) > most {
		choices = append(choices, "and so on")
	}
	return usagef("choose one of the limits in %s: %s", file.Name, strings.Join(choices, ", "))
}
