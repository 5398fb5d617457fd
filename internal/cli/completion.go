package cli

import (
	"net"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
)

// refuseUnknownShell replaces cobra's answer, which is its help and success: that would end up in a
// file of completions. It needs root's output to be set.
func refuseUnknownShell(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Args = cobra.ArbitraryArgs
		completion.RunE = func(*cobra.Command, []string) error {
			return usagef("name a shell: nettb completion bash, zsh, fish or powershell")
		}
	}
}

// completeLimited offers the targets that have a limit, and is silent if it may not read them.
func (a *app) completeLimited(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return offer(nil)
	}
	var names []string
	limits, _ := a.loader().Status(cmd.Context())
	for _, limit := range limits {
		names = append(names, limit.Target.String())
	}
	return offer(names)
}

// completeAnyTarget adds the interfaces of this namespace.
func (a *app) completeAnyTarget(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return offer(nil)
	}
	names, _ := a.completeLimited(cmd, args, typed)
	devices, _ := net.Interfaces()
	for _, device := range devices {
		names = append(names, device.Name)
	}
	return offer(names)
}

func (a *app) completeRule(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	limits, _ := a.limits(cmd.Context(), a.loader(), args)
	for _, limit := range limits {
		for _, rule := range limit.Limit.Rules {
			names = append(names, rule.Name)
		}
	}
	return offer(names)
}

func (a *app) completeLimitFlags(cmd *cobra.Command) {
	for _, key := range flagKeys {
		if key.Type.Extensions != nil {
			_ = cmd.MarkFlagFilename(key.Name, key.Type.Extensions...)
		} else {
			_ = cmd.RegisterFlagCompletionFunc(key.Name, cobra.FixedCompletions(key.Type.Words, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	_ = cmd.RegisterFlagCompletionFunc("rule", a.completeRule)
	_ = cmd.RegisterFlagCompletionFunc("before", a.completeRule)
}

// offer leaves out a name that would not stay text in a terminal.
func offer(names []string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return display.Clean(name) != name })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
