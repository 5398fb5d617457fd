package cli

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const targetHelp = `A TARGET is one of:
  eth0                 an interface, or a pattern such as 'wg*'
  default              the interfaces of the default routes, as those move
  netns:NAME/eth0      an interface in a named network namespace
  pid:1234/eth0        an interface in the network namespace of a process that has its own
  container:web        a Docker or Podman container
  pod:NAMESPACE/NAME   a pod that went through nettb-cni`

// targetArgs accepts one target, or none if fewest is 0.
func targetArgs(fewest int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < fewest:
			return usagef("name a TARGET, such as eth0")
		case len(args) > 1 && (args[1] == "true" || args[1] == "false"):
			return usagef("a switch takes its value after an equals sign, as in --observe=%s", args[1])
		case len(args) > 1:
			return usagef("%s is one argument too many: name one TARGET, and give settings as flags", policy.Quote(args[1]))
		}
		return nil
	}
}

func parseTargets(args []string) ([]policy.Target, error) {
	var targets []policy.Target
	for _, arg := range args {
		target, err := policy.ParseTarget(arg)
		if err != nil {
			return nil, usageError{err}
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// limits lists the limits of the target in args, or all if there is none. A target that has no
// limit is an error.
func (a *app) limits(ctx context.Context, l *loader.Loader, args []string) ([]loader.Status, error) {
	targets, err := parseTargets(args)
	if err != nil {
		return nil, err
	}
	limits, err := l.Status(ctx, targets...)
	if err == nil && len(limits) == 0 && len(targets) > 0 {
		return nil, noLimitError{targets[0], suggestLimited(ctx, l, targets[0])}
	}
	return limits, err
}

// suggestLimited names the limited interfaces that the name of one that does not exist is probably a slip for.
func suggestLimited(ctx context.Context, l *loader.Loader, typed policy.Target) string {
	if _, err := net.InterfaceByName(typed.Interface); err == nil || typed.Kind != policy.Interface || typed.IsPattern() {
		return ""
	}
	limits, _ := l.Status(ctx) // it only gives advice
	var names []string
	for _, limit := range limits {
		if names = append(names, limit.Target.String()); limit.FollowsDefault() {
			names = append(names, policy.Default)
		}
	}
	return target.Suggest(typed.Interface, names)
}

type noLimitError struct {
	target policy.Target
	advice string
}

func (e noLimitError) Error() string {
	return fmt.Sprintf("%s has no limit%s; `nettb status` lists those that do", e.target, e.advice)
}

// limitName names a limit in a sentence.
func limitName(target policy.Target, direction policy.Direction) string {
	return target.String() + " " + direction.String()
}

// limitArgs names a limit on a command line.
func limitArgs(target policy.Target, direction policy.Direction) string {
	if direction == policy.Ingress {
		return target.String() + " --ingress"
	}
	return target.String()
}
