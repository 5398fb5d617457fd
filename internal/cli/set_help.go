package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/policy"
)

// setIntroduction and the usual flags fit one screen of 80 by 24.
const setIntroduction = `Usage: nettb set TARGET [flags]

Limit what leaves a target. Flags left out keep their value; none removes one.

  nettb set eth0 --rate 10mbit
  nettb set eth0 --ingress --rate 50mbit
  nettb set eth0 --rule backup --dport 873 --rate 2mbit
`

// flagGroups order the help of set. A flag that is not named here goes with the matchers, if it is one, or else last.
var flagGroups = []struct {
	title string
	flags []string
}{
	{"Usual flags", []string{"rate", "ingress-rate", "ingress", "quota", "rule", "dst", "dport", "when", "for"}},
	{"Rules", []string{"before", "parent", "exempt", "free"}},
	{matcherGroup, nil},
	{"Sharing a rate", []string{"flow-rate", "min-rate", "weight", "priority", "share-by", "per", "group"}},
	{"Quotas and history", []string{"over-quota", "reset-day", "window", "quota-both", "history"}},
	{"Subscribers", []string{"subscribers", "subscriber-side", "sites"}},
	{"The line", []string{"overhead", "latency", "probe"}},
	{"Buckets and queues", []string{"mode", "burst", "queue", "peak", "flow-burst", "flow-queue", "max-flows"}},
	{"Other flags", nil},
}

const matcherGroup = "More matchers, for a rule"

func groupOf(flag string) int {
	group := len(flagGroups) - 1
	for i, each := range flagGroups {
		if slices.Contains(each.flags, flag) {
			return i
		} else if each.title == matcherGroup && policy.KeyNamed(flag).Of == policy.OfMatch {
			group = i
		}
	}
	return group
}

func (a *app) printSetHelp(cmd *cobra.Command, _ []string) {
	tables := make([]display.Table, len(flagGroups))
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		name := "--" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if flag.NoOptDefVal == "" {
			name += " " + value
		}
		table := &tables[groupOf(flag.Name)]
		table.Columns = make([]display.Column, 3)
		table.Add("", name, usage)
	})
	fmt.Fprint(a.stdout, setIntroduction)
	for i, group := range flagGroups {
		fmt.Fprintf(a.stdout, "\n%s:\n%s", group.title, tables[i].Text(false, display.Width(a.stdout)))
	}
	fmt.Fprintln(a.stdout)
	a.printDescription(cmd)
	fmt.Fprintf(a.stdout, "\nExamples:\n%s\n", cmd.Example)
}
