package policy

import (
	"slices"
	"strings"
)

// A Setting is one flag, or one key of a config file, with its value as text.
// Only a list has several values.
type Setting struct {
	Key    string
	Values []string
}

var limitKeys, matchKeys, bucketKeys = Keys(OfTarget), Keys(OfMatch), slices.DeleteFunc(Keys(OfRule), func(key Key) bool { return key.Of != OfEither })

var ruleKeys = slices.Concat(matchKeys, Keys(OfRule))

func (l *Limit) holder() holder { return holder{Buckets: &l.Buckets, limit: l} }
func (r *Rule) holder() holder  { return holder{Buckets: &r.Buckets, rule: r, match: &r.Match} }

// Set changes one setting; key is the flag's word, and the value "none" removes
// it. Removing a rate removes its bucket's other settings too. An error starts
// with the value, does not name the key, and leaves the limit as it was.
func (l *Limit) Set(key string, values ...string) error {
	return set(limitKeys, l.holder(), key, values)
}

// Set is [Limit.Set] for a rule. Each value of a list may itself be a
// comma-separated list, and the list replaces the old one. [ListItem] keeps a name whole.
func (r *Rule) Set(key string, values ...string) error { return set(ruleKeys, r.holder(), key, values) }

// Settings returns what is set, without the rules, in the order of [LimitKeys].
// Set reads each one back.
func (l Limit) Settings() []Setting { return settings(limitKeys, l.holder()) }

// Settings returns what is set, without the name, in the order of [RuleKeys].
func (r Rule) Settings() []Setting { return settings(ruleKeys, r.holder()) }

// Matchers returns the matchers that are set.
func (m Match) Matchers() []Setting { return settings(matchKeys, holder{match: &m}) }

func (b Buckets) settings() []Setting { return settings(bucketKeys, holder{Buckets: &b}) }

// LimitKeys returns the keys of [Limit.Set], in the order in which to apply them.
func LimitKeys() []string { return names(limitKeys) }

// RuleKeys returns the keys of [Rule.Set], in the order in which to apply them.
func RuleKeys() []string { return names(ruleKeys) }

func set(keys []Key, in holder, name string, values []string) error {
	for i := range keys {
		if keys[i].Name == name {
			return keys[i].set(in, values)
		}
	}
	return refuse(strings.Join(values, ","), "is for a setting that does not exist here: use one of %s", strings.Join(names(keys), ", "))
}

func settings(keys []Key, in holder) (all []Setting) {
	for i := range keys {
		if values := keys[i].get(in); values != nil {
			all = append(all, Setting{Key: keys[i].Name, Values: values})
		}
	}
	return all
}

func equal(keys []Key, a, b holder) bool {
	for i := range keys {
		if !keys[i].equal(a, b) {
			return false
		}
	}
	return true
}

func names(keys []Key) []string {
	all := make([]string, len(keys))
	for i := range keys {
		all[i] = keys[i].Name
	}
	return all
}
