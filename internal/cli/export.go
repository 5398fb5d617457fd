package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Print the limits as a config file",
		Long: `Print the limits that stay as a config file that nettb apply and nettb serve read. A trial with --for
is left out, and interfaces that were named by a pattern are written as that pattern.
A limit that waits for its target, or has lost it, is marked optional.`,
		Example: `  nettb export >limits.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			limits, err := a.loader().Status(cmd.Context())
			if err != nil {
				return err
			}
			entries, omissions := a.entriesOf(limits)
			a.warnOfMore(cmd.Context(), entries)
			if a.json {
				return errors.Join(omissions, config.WriteJSON(a.stdout, entries))
			}
			return errors.Join(omissions, config.Write(a.stdout, entries))
		},
	}
}

// entriesOf names in its error the limits that a file cannot hold.
func (a *app) entriesOf(limits []loader.Status) (entries []config.Entry, omissions error) {
	patterns, isWritten := patternsOf(limits), map[string]bool{}
	for _, limit := range limits {
		name, stays := limitName(limit.Target, limit.Direction), limit.Stays()
		target, err := typeable(limit.Target)
		switch {
		case limit.IsUnreadable:
			omissions = errors.Join(omissions, fmt.Errorf("%s is left out: %s", name, limit.Reason))
			continue
		case limit.State == loader.Broken:
			a.warnf("%s is broken: %s", name, limit.Reason)
		}
		if !limit.Until.IsZero() {
			a.warnf("%s is on trial; the file has what stays after that", name)
		}
		switch {
		case stays == nil || stays.Follows || isAsPatternAsks(limit, patterns):
		case err != nil:
			omissions = errors.Join(omissions, fmt.Errorf("%s is left out, as a file cannot hold its name; write a pattern for it", name))
		case isWritten[name]:
			omissions = errors.Join(omissions, fmt.Errorf("a second limit named %s is left out; `nettb status` shows both", name))
		default:
			isWritten[name] = true
			entries = append(entries, config.Entry{
				Target: target, Direction: limit.Direction, Optional: stays.Optional || limit.IsGone(), Limit: stays.Limit,
			})
		}
	}
	return append(entries, slices.DeleteFunc(patterns, func(e config.Entry) bool { return isWritten[limitName(e.Target, e.Direction)] })...), omissions
}

// warnOfMore names the interfaces that have no limit now, and that a pattern of the file would give one.
func (a *app) warnOfMore(ctx context.Context, entries []config.Entry) {
	patterns := slices.DeleteFunc(slices.Clone(entries), func(e config.Entry) bool { return !e.Target.IsPattern() })
	changes, _ := applyFile(ctx, a.loader(), &config.File{Path: "-", Entries: patterns}, applyFlags{dryRun: true}) // an apply reports its error
	for _, change := range changes {
		if change.Action == loader.Created && !change.Pending {
			a.warnf("%s has no limit now, and a pattern in the file gives it one", limitName(change.Target, change.Direction))
		}
	}
}

// patternsOf returns an entry for each pattern that has named a limit that stays, the strongest first.
func patternsOf(limits []loader.Status) (entries []config.Entry) {
	ranks := map[string]int64{}
	for _, limit := range limits {
		for _, pattern := range cmp.Or(limit.Stays(), new(loader.Wanted)).Patterns {
			entry := config.Entry{Target: limit.Target, Direction: limit.Direction, Limit: pattern.Limit}
			entry.Target.Interface = pattern.Interface
			if _, isKnown := ranks[limitName(entry.Target, entry.Direction)]; !isKnown {
				ranks[limitName(entry.Target, entry.Direction)], entries = pattern.Rank, append(entries, entry)
			}
		}
	}
	slices.SortStableFunc(entries, func(a, b config.Entry) int {
		return cmp.Compare(ranks[limitName(a.Target, a.Direction)], ranks[limitName(b.Target, b.Direction)])
	})
	return entries
}

// isAsPatternAsks reports whether the first pattern that matches a limit's interface gives it that very limit.
func isAsPatternAsks(limit loader.Status, patterns []config.Entry) bool {
	i := slices.IndexFunc(patterns, func(e config.Entry) bool {
		isNamed := target.Covers(e.Target, limit.Target) || target.CoversAsDefault(e.Target, limit.Target, limit.Stays().Patterns)
		return e.Direction == limit.Direction && (e.Target == limit.Target || limit.Attach != "" && isNamed)
	})
	return i >= 0 && patterns[i].Limit.Equal(limit.Stays().Limit)
}

var escapeWildcards = strings.NewReplacer(`\`, `\\`, "[", `\[`, "*", `\*`, "?", `\?`)

// typeable turns an interface's name that would be refused as a broken pattern, such as v[, into
// the pattern that matches it alone.
func typeable(target policy.Target) (policy.Target, error) {
	if _, err := policy.ParseTarget(target.String()); err == nil {
		return target, nil
	}
	target.Interface = escapeWildcards.Replace(target.Interface)
	return policy.ParseTarget(target.String())
}
