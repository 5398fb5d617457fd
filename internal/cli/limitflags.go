package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/policy"
)

// flagKeys are the settings and matchers, each of which is a flag.
var flagKeys = policy.Keys(policy.OfEither | policy.OfMatch)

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
	for _, key := range flagKeys {
		if key.Of == policy.OfMatch && flags.Lookup("rule") == nil {
			flags.Var(&f.rule, "rule", "set the rule `NAME`, for the traffic that it matches")
			flags.Var(&f.before, "before", "put the rule before the rule `NAME` (a new one goes last)")
		}
		f.values[key.Name] = &flagValues{isBool: key.Type.IsSwitch}
		if flag := flags.VarPF(f.values[key.Name], key.Name, "", key.Help); key.Type.IsSwitch {
			flag.NoOptDefVal = "true"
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
	for _, key := range flagKeys {
		if f.values[key.Name].isGiven() && !f.rule.isGiven() && key.Of&policy.OfTarget == 0 {
			return usagef("--%s belongs to a rule: add --rule NAME, or leave it out to limit the whole target", key.Name)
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
	for _, key := range flagKeys {
		values, set := f.values[key.Name], limit.Set
		if !values.isGiven() {
			continue
		}
		if f.rule.isGiven() && key.Of != policy.OfTarget {
			set = rule.Set
		}
		if len(values.texts) > 1 && !key.IsList {
			return usagef("--%s is given twice: keep one", key.Name)
		}
		if err := set(key.Name, values.texts...); err != nil {
			return usagef("--%s %w", key.Name, err)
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
