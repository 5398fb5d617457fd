package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const shortestInterval = 10 * time.Millisecond

// flowChoice holds the flags that flows and top share.
type flowChoice struct {
	filter   flows.Filter
	grouping flows.Grouping
	order    flows.Order
	count    int
	interval time.Duration
	// isGlance leaves the interval to the sampler.
	isGlance bool
}

// register adds the flags, with the present values as their defaults.
func (c *flowChoice) register(cmd *cobra.Command, limitHelp, intervalHelp string) {
	flags := cmd.Flags()
	flags.SortFlags = false
	addOneOf(cmd, &c.order, "sort", "put the largest first, by", flows.ByBytes, flows.ByDrops, flows.ByDelay, flows.ByRate)
	addOneOf(cmd, &c.grouping, "by", "add up the flows of each", flows.BySrc, flows.ByDst, flows.ByProcess, flows.BySubscriber, flows.BySite)
	flags.IntVar(&c.count, "limit", c.count, limitHelp)
	flags.DurationVar(&c.interval, "interval", c.interval, intervalHelp)
	flags.BoolVar(&c.filter.Throttled, "throttled", false, "only flows that a bucket has delayed or dropped lately")
	flags.Func("host", "only flows from or to these `ADDRESSES` or prefixes", appendEach(&c.filter.Hosts, policy.ParsePrefix))
	flags.Func("src", "only flows from these `ADDRESSES` or prefixes", appendEach(&c.filter.Src, policy.ParsePrefix))
	flags.Func("dst", "only flows to these `ADDRESSES` or prefixes", appendEach(&c.filter.Dst, policy.ParsePrefix))
	flags.Func("port", "only flows from or to these `PORTS` or ranges", appendEach(&c.filter.Ports, policy.ParsePortRange))
	flags.Func("sport", "only flows from these `PORTS` or ranges", appendEach(&c.filter.Sport, policy.ParsePortRange))
	flags.Func("dport", "only flows to these `PORTS` or ranges", appendEach(&c.filter.Dport, policy.ParsePortRange))
	flags.Func("proto", "only flows of these `PROTOCOLS`", appendEach(&c.filter.Protos, policy.ParseProto))
	flags.Func("subscriber", "only flows of the subscriber `NAME`; may be repeated", func(name string) error {
		c.filter.Subscribers = append(c.filter.Subscribers, name)
		return nil
	})
	flags.Func("rule", "only flows that match these `RULES`", appendEach(&c.filter.Rules, func(name string) (string, error) {
		return strings.TrimSpace(name), nil
	}))
}

// chosenLimits lists the limits of the targets, or all, after a check of the flags. A rule that no
// limit has is taken for a typo.
func chosenLimits(ctx context.Context, l *loader.Loader, targets []policy.Target, choice flowChoice) ([]loader.Status, error) {
	if choice.count < 0 {
		return nil, usagef("--limit %d is negative: write a number of flows, or 0 for all", choice.count)
	}
	if choice.interval < shortestInterval && !choice.isGlance {
		return nil, usagef("--interval %s is too short: write %s or more", choice.interval, shortestInterval)
	}
	limits, err := l.Status(ctx, targets...)
	if err != nil {
		return nil, err
	}
	for _, name := range choice.filter.Rules {
		if !slices.ContainsFunc(limits, func(limit loader.Status) bool {
			return slices.ContainsFunc(limit.Limit.Rules, func(rule policy.Rule) bool { return rule.Name == name })
		}) {
			return nil, usagef("--rule %s names no rule; `nettb status` lists them", policy.Quote(name))
		}
	}
	return limits, nil
}

// appendEach reads a flag that may be repeated, and may hold a list with commas.
func appendEach[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		for item := range strings.SplitSeq(text, ",") {
			value, err := parse(item)
			if err != nil {
				return err
			}
			*list = append(*list, value)
		}
		return nil
	}
}

// addOneOf adds a flag that takes one of a few words.
func addOneOf[T ~string](cmd *cobra.Command, value *T, name, help string, choices ...T) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	cmd.Flags().Func(name, fmt.Sprintf("%s `%s`", help, strings.Join(words, "|")), func(text string) error {
		if *value = T(strings.ToLower(strings.TrimSpace(text))); !slices.Contains(choices, *value) {
			return fmt.Errorf("write one of %s", strings.Join(words, ", "))
		}
		return nil
	})
	cmd.Flag(name).DefValue = string(*value)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag is there
}
