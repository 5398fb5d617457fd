package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "export",
		Short: "Print the limits as a config file",
		Long: `Print all limits as a config file that nettb apply and nettb serve read.
A limit that waits for its target, or has lost it, is marked optional.`,
		Example: `  nettb export >/etc/nettb/nettb.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			limits, err := a.loader().Status(cmd.Context())
			if err != nil {
				return err
			}
			entries, omissions := a.entriesOf(limits)
			if a.json {
				return errors.Join(omissions, config.WriteJSON(a.stdout, entries))
			}
			return errors.Join(omissions, config.Write(a.stdout, entries))
		},
	}
}

// entriesOf names in its error the limits that a file cannot hold.
func (a *app) entriesOf(limits []loader.Status) (entries []config.Entry, omissions error) {
	for _, limit := range limits {
		name := limitName(limit.Target, limit.Direction)
		target, err := typeable(limit.Target)
		switch {
		case limit.IsUnreadable:
			omissions = errors.Join(omissions, fmt.Errorf("%s is left out: %s", name, limit.Reason))
			continue
		case err != nil:
			omissions = errors.Join(omissions, fmt.Errorf("%s is left out, as a file cannot hold its name; write a pattern for it", name))
			continue
		case slices.ContainsFunc(entries, func(e config.Entry) bool { return e.Target == target && e.Direction == limit.Direction }):
			omissions = errors.Join(omissions, fmt.Errorf("a second limit named %s is left out; `nettb status` shows both", name))
			continue
		case limit.State == loader.Broken:
			a.warnf("%s is broken: %s", name, limit.Reason)
		}
		entries = append(entries, config.Entry{
			Target: target, Direction: limit.Direction, Optional: limit.Optional || limit.IsGone(), Limit: limit.Limit,
		})
	}
	return entries, omissions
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
