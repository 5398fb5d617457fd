package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manual ends each page.
const manual = "\nThe manual starts at /usr/share/doc/nettb/README.md, or under /usr/local after make install.\n"

// escape keeps Markdown from reading help text as emphasis or HTML.
var escape = strings.NewReplacer("*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`).Replace

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

// addCommandPages adds the Markdown of a command's page, and of those below it.
func addCommandPages(pages map[string]string, cmd *cobra.Command) {
	var page strings.Builder
	name := pageName(cmd)
	fmt.Fprintf(&page, "%% %q 8 \"\" nettb \"System Administration\"\n\n# NAME\n\n%s - %s\n\n", strings.ToUpper(name), name, escape(cmd.Short))
	fmt.Fprintf(&page, "# SYNOPSIS\n\n%s\n\n", escape(cmd.UseLine()))
	if cmd.Long != "" {
		fmt.Fprintf(&page, "# DESCRIPTION\n\n%s\n\n", description(cmd.Long))
	}
	if cmd.HasAvailableSubCommands() {
		page.WriteString("# COMMANDS\n\n")
	}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&page, "**%s**(8)\n: %s\n\n", pageName(sub), escape(sub.Short))
			addCommandPages(pages, sub)
		}
	}
	page.WriteString("# OPTIONS\n\n" + options(cmd.LocalFlags()) + options(cmd.InheritedFlags()))
	if cmd.Example != "" {
		fmt.Fprintf(&page, "# EXAMPLES\n\n```\n%s\n```\n\n", cmd.Example)
	}
	page.WriteString("# SEE ALSO\n\n")
	if cmd.HasParent() {
		page.WriteString("**nettb**(8), ")
	}
	pages[name+".8"] = page.String() + "**nettb.yaml**(5)\n" + manual
}

// options lists flags as they are typed: "--rate RATE".
func options(flags *pflag.FlagSet) string {
	var list strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		if flag.Shorthand != "" {
			fmt.Fprintf(&list, "**-%s**, ", flag.Shorthand)
		}
		fmt.Fprintf(&list, "**--%s**", flag.Name)
		if flag.NoOptDefVal == "" {
			fmt.Fprintf(&list, " *%s*", value)
			if !slices.Contains([]string{"", "0", "0s", "[]"}, flag.DefValue) {
				usage += " (default " + flag.DefValue + ")"
			}
		}
		fmt.Fprintf(&list, "\n: %s\n\n", escape(usage))
	})
	return list.String()
}

// description keeps the layout of indented lines. In Markdown only four spaces start a literal block.
func description(help string) string {
	var text strings.Builder
	wasIndented := false
	for line := range strings.Lines(help) {
		isIndented := strings.HasPrefix(line, "  ")
		if isIndented && !wasIndented {
			text.WriteString("\n")
		}
		if wasIndented = isIndented; isIndented {
			text.WriteString("  " + line)
		} else {
			text.WriteString(escape(line))
		}
	}
	return text.String()
}
