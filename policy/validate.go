package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// The most that one limit may hold. Prefixes and port ranges are summed over
// all its rules, sources and destinations together. Any other item but a protocol or a DSCP counts as a prefix.
const (
	MaxRules      = 1024
	MaxPrefixes   = 16384
	MaxPortRanges = 16384
)

// An InvalidError says which setting of a limit is wrong.
type InvalidError struct {
	Rule string // empty for a setting of the target itself
	Key  string // the flag's word, "name", "rules", or empty for a whole rule
	Err  error  // reads on from the key
}

func (e *InvalidError) Error() string {
	text := e.Err.Error()
	if e.Key != "" {
		text = e.Key + " " + text
	}
	switch {
	case e.Rule == "":
		return text
	case e.Key == "":
		return "rule " + Quote(e.Rule) + " " + text
	}
	return "rule " + Quote(e.Rule) + ": " + text
}

func (e *InvalidError) Unwrap() error { return e.Err }

func invalid(key, format string, args ...any) *InvalidError {
	return &InvalidError{Key: key, Err: fmt.Errorf(format, args...)}
}

// Validate checks all that can be checked without a kernel. Its error is an
// [*InvalidError].
func (l Limit) Validate(direction Direction) error {
	if err := l.check(direction); err != nil {
		return err
	}
	return nil
}

func (l Limit) check(direction Direction) *InvalidError {
	if err := l.checkCounts(); err != nil {
		return err
	}
	if err := cmp.Or(l.checkValues(), l.checkNames(), l.checkParents()); err != nil {
		return err
	}
	l = l.WithoutPercentages()
	if err := l.checkPercentages(); err != nil {
		return err
	}
	if err := l.checkBuckets(l.Mode); err != nil {
		return err
	}
	if !l.Per.IsZero() && l.Flow.Rate.IsZero() && !slices.ContainsFunc(l.Rules, Rule.inheritsPer) {
		return perWithoutRate(l.Per)
	}
	if err := l.checkSubscribers(); err != nil {
		return err
	}
	if err := cmp.Or(l.checkOverhead(), l.checkLine()); err != nil {
		return err
	}
	if err := l.checkNesting(Rule{}); err != nil {
		return err
	}
	if err := l.checkShareBy(l.ShareBy, !l.Shared.Rate.IsZero() || slices.ContainsFunc(l.Rules, Rule.inheritsShareBy)); err != nil {
		return err
	}
	nesting := l.Nesting()
	for i, rule := range l.Rules {
		if err := l.checkRule(nesting, i, direction); err != nil {
			err.Rule = rule.Name
			return err
		}
	}
	return cmp.Or(l.checkShares(nesting), l.checkQuotas())
}

func (l Limit) checkNames() *InvalidError {
	seen := make(map[string]bool, len(l.Rules))
	for _, rule := range l.Rules {
		switch {
		case !ruleNamePattern.MatchString(rule.Name):
			return &InvalidError{Rule: rule.Name, Key: "name", Err: errors.New("is not allowed: write 1 to 64 ASCII letters, digits, dots, dashes or underscores")}
		case seen[rule.Name]:
			return &InvalidError{Rule: rule.Name, Key: "name", Err: errors.New("is used twice: give each rule its own")}
		case rule.Joins != "" && (!seen[rule.Joins] || rule.Exempt || rule.Buckets != (Buckets{})):
			return &InvalidError{Rule: rule.Name, Err: fmt.Errorf("joins %s: put it after that rule, and give it only matchers", Quote(rule.Joins))}
		}
		seen[rule.Name] = true
	}
	return nil
}

func (l Limit) checkCounts() *InvalidError {
	var prefixes, portRanges int
	for _, rule := range l.Rules {
		for i := range matchKeys {
			prefixes += matchKeys[i].count(rule.holder())
		}
		prefixes -= len(rule.Sport) + len(rule.Dport) + len(rule.Proto) + len(rule.DSCP)
		portRanges += len(rule.Sport) + len(rule.Dport)
	}
	switch {
	case len(l.Rules) > MaxRules:
		return invalid("rules", "number %d, and the most is %d: merge some, using lists", len(l.Rules), MaxRules)
	case prefixes > MaxPrefixes:
		return invalid("rules", "hold %d prefixes, and the most is %d: use wider prefixes", prefixes, MaxPrefixes)
	case portRanges > MaxPortRanges:
		return invalid("rules", "hold %d port ranges, and the most is %d: use wider ranges", portRanges, MaxPortRanges)
	}
	return nil
}

// checkValues holds values that were built in Go to the parsers' ranges, so
// that a valid limit can always be stored and read back.
func (l Limit) checkValues() *InvalidError {
	err := checkValues("", l.Settings(), new(Limit).Set)
	for _, rule := range l.Rules {
		err = cmp.Or(err, checkValues(rule.Name, rule.Settings(), new(Rule).Set))
	}
	return err
}

func checkValues(rule string, all []Setting, set func(string, ...string) error) *InvalidError {
	for _, setting := range all {
		if err := set(setting.Key, setting.Values...); err != nil {
			return &InvalidError{Rule: rule, Key: setting.Key, Err: err}
		}
	}
	return nil
}
