package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/policy"
)

// settingFlags has one flag for each of a limit's and a rule's settings, in the order of the help.
var settingFlags = []struct{ key, usage string }{
	{"rate", "`RATE` that all traffic shares, such as 100mbit, 12MB/s or 200pps"},
	{"burst", "`SIZE` that may pass at once after a pause, such as 64KiB, 50ms or 10p"},
	{"queue", "`SIZE` that may wait before packets are dropped"},
	{"peak", "`RATE` at which a burst leaves"},
	{"flow-rate", "`RATE` for each flow"},
	{"flow-burst", "`SIZE` of each flow's burst"},
	{"flow-queue", "`SIZE` of each flow's queue"},
	{"per", "`KEY` of a flow's bucket: flow (default), src, dst, src-mac, dst-mac, or prefixes as in src/24,64"},
	{"min-rate", "`RATE` that a rule, or all other traffic, is sure to get of the target's"},
	{"weight", "`NUMBER` from 1 (default) to 1000: the part of what the guarantees leave over"},
	{"priority", "`PRIORITY` for what the guarantees leave over: high, normal (default) or low"},
	{"share-by", "`KEY` by which the rate is divided equally, as for --per"},
	{"quota", "`AMOUNT` for a period, such as 500GB/month, 10GiB/day, 1GB/6h or 100p/1s"},
	{"window", "`KIND` of the quota's window: fixed (default) or sliding"},
	{"reset-day", "`DAY` from 1 (default) to 31 on which the quota's month starts"},
	{"over-quota", "`ACTION` once the quota is used up: block (default), count, or a rate to slow down to"},
	{"quota-both", "let both directions spend the quota, and hold both"},
	{"subscribers", "give each subscriber in the CSV `FILE` a plan of their own; see nettb subscribers"},
	{"subscriber-side", "`SIDE` that has a subscriber's address: dst (the default at egress) or src"},
	{"overhead", "what the `LINE` adds to each packet: docsis, pppoe-ptm, or bytes as in 44,atm"},
	{"mode", "`MODE` of the whole target: auto (default), police, shape or leaky"},
	{"observe", "count what would be dropped or delayed, and let it all through"},
	{"max-flows", "`NUMBER` of entries in the flow table"},
	{"src", "match source addresses: a `LIST` such as 10.0.0.0/8,fd00::/8"},
	{"dst", "match a `LIST` of destination addresses"},
	{"proto", "match protocols: a `LIST` such as tcp,udp"},
	{"sport", "match source ports: a `LIST` such as 873,8000-8100"},
	{"dport", "match a `LIST` of destination ports"},
	{"dscp", "match a `LIST` of DSCP values, such as ef,af41,8"},
	{"src-mac", "match a `LIST` of source MAC addresses"},
	{"dst-mac", "match a `LIST` of destination MAC addresses"},
	{"from", "match forwarded traffic by its origin: a `LIST` such as container:web,pod:shop/*,lan0"},
	{"site", "match the subscribers of a `LIST` of sites, such as 'north,\"Mill Road, south\"'"},
	{"mark", "match a firewall `MARK`, such as 0x10 or 0x10/0xf0"},
	{"cgroup", "match a cgroup v2 subtree: a `PATH` such as system.slice/backup.service"},
	{"exempt", "let the rule's traffic through, spending nothing"},
}

// limitFlags are the flags that describe a limit, or one of its rules.
type limitFlags struct {
	values       map[string]*flagValues
	rule, before flagValues
}

// flagValues collects each use of a flag, so that a list may be repeated and a repeated single
// value is refused instead of lost.
type flagValues struct {
	texts  []string
	isBool bool
}

func (v *flagValues) Set(text string) error {
	v.texts = append(v.texts, text)
	return nil
}

func (v *flagValues) String() string { return "" }

func (v *flagValues) Type() string {
	if v.isBool {
		return "bool"
	}
	return "string"
}

func (v *flagValues) isGiven() bool { return len(v.texts) > 0 }

// addLimitFlags gives a command the limit flags, all but --ingress.
func addLimitFlags(cmd *cobra.Command) *limitFlags {
	f := &limitFlags{values: map[string]*flagValues{}}
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, setting := range settingFlags {
		if setting.key == "src" {
			flags.Var(&f.rule, "rule", "create or change the rule `NAME`, instead of the target's own buckets")
			flags.Var(&f.before, "before", "put the rule before the rule `NAME` (a new one goes last)")
		}
		values := new(flagValues)
		f.values[setting.key] = values
		flag := flags.VarPF(values, setting.key, "", setting.usage)
		switch setting.key {
		case "quota-both", "observe", "exempt":
			values.isBool, flag.NoOptDefVal = true, "true"
		}
	}
	return f
}

// isGiven reports whether any limit flag was used.
func (f *limitFlags) isGiven() bool {
	for _, values := range f.values {
		if values.isGiven() {
			return true
		}
	}
	return f.rule.isGiven() || f.before.isGiven()
}

// editor checks all that can be checked without a limit, and returns the Edit of a loader.Request.
func (f *limitFlags) editor(direction policy.Direction) (func(*policy.Limit) error, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return func(limit *policy.Limit) error {
		if err := f.edit(limit); err != nil {
			return err
		}
		return asFlagError(limit.Validate(direction))
	}, nil
}

// limit returns the valid limit that the flags alone describe.
func (f *limitFlags) limit(direction policy.Direction) (limit policy.Limit, err error) {
	edit, err := f.editor(direction)
	if err == nil {
		err = edit(&limit)
	}
	return limit, err
}

func (f *limitFlags) check() error {
	if len(f.rule.texts) > 1 || len(f.before.texts) > 1 {
		return usagef("--rule and --before name one rule each: run one command for each rule, or use `nettb apply`")
	}
	if f.before.isGiven() && !f.rule.isGiven() {
		return usagef("--before places a rule: name it with --rule NAME")
	}
	for _, key := range policy.RuleKeys() {
		if f.values[key].isGiven() && !f.rule.isGiven() && !slices.Contains(policy.LimitKeys(), key) {
			return usagef("--%s belongs to a rule: add --rule NAME, or leave it out to limit the whole target", key)
		}
	}
	return f.assign(new(policy.Limit), new(policy.Rule))
}

func (f *limitFlags) edit(limit *policy.Limit) error {
	if !f.rule.isGiven() {
		return f.assign(limit, nil)
	}
	rule := policy.Rule{Name: f.rule.texts[0]}
	at := ruleIndex(limit, rule.Name)
	if at < 0 {
		at = len(limit.Rules)
	} else {
		rule = limit.Rules[at]
		limit.Rules = slices.Delete(limit.Rules, at, at+1)
	}
	if f.before.isGiven() {
		if at = ruleIndex(limit, f.before.texts[0]); at < 0 {
			return usagef("--before %s names no other rule; `nettb status` lists them", policy.Quote(f.before.texts[0]))
		}
	}
	err := f.assign(limit, &rule)
	limit.Rules = slices.Insert(limit.Rules, at, rule)
	return err
}

// assign gives the rule each setting that a rule can have, if --rule is used, and the limit the rest.
func (f *limitFlags) assign(limit *policy.Limit, rule *policy.Rule) error {
	for _, setting := range settingFlags {
		values, set := f.values[setting.key], limit.Set
		if !values.isGiven() {
			continue
		}
		if f.rule.isGiven() && slices.Contains(policy.RuleKeys(), setting.key) {
			set = rule.Set
		}
		if len(values.texts) > 1 && !strings.Contains(setting.usage, "`LIST`") {
			return usagef("--%s is given twice: keep one", setting.key)
		}
		if err := set(setting.key, values.texts...); err != nil {
			return usagef("--%s %w", setting.key, err)
		}
	}
	return nil
}

func ruleIndex(limit *policy.Limit, name string) int {
	return slices.IndexFunc(limit.Rules, func(rule policy.Rule) bool { return rule.Name == name })
}

// asFlagError makes an invalid limit's error name the flag at fault.
func asFlagError(err error) error {
	invalid, ok := errors.AsType[*policy.InvalidError](err)
	if !ok {
		return err
	}
	switch invalid.Key {
	case "rules":
		return err
	case "", "name":
		return fmt.Errorf("--rule %s %w", policy.Quote(invalid.Rule), usageError{invalid.Err})
	}
	return &policy.InvalidError{Rule: invalid.Rule, Key: "--" + invalid.Key, Err: invalid.Err}
}
