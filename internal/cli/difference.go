package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/policy"
)

// orderKey stands for the order of the rules that are there both before and after.
const orderKey = "rule-order"

// longestList is how many members of a list are printed.
const longestList = 4

// A difference is one setting that changes, in the words of the flags. With no Key, it is a whole
// rule that comes or goes.
type difference struct {
	Rule   string `json:"rule,omitempty"`
	Key    string `json:"key,omitempty"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`

	// brief says the same on one short line.
	brief string
}

// compareLimits takes nil for no limit.
func compareLimits(before, after *policy.Limit) []difference {
	before, after = cmp.Or(before, new(policy.Limit)), cmp.Or(after, new(policy.Limit))
	found := compareSettings("", policy.LimitKeys(), before.Settings(), after.Settings())
	var oldOrder, newOrder []string
	for _, rule := range before.Rules {
		if ruleIndex(after, rule.Name) >= 0 {
			oldOrder = append(oldOrder, rule.Name)
			continue
		}
		found = append(found, difference{Rule: rule.Name, Before: describe(rule.Settings(), joinAll), brief: "removed"})
	}
	for _, rule := range after.Rules {
		if old := ruleIndex(before, rule.Name); old >= 0 {
			newOrder = append(newOrder, rule.Name)
			found = append(found, compareSettings(rule.Name, policy.RuleKeys(), before.Rules[old].Settings(), rule.Settings())...)
			continue
		}
		found = append(found, difference{
			Rule: rule.Name, After: describe(rule.Settings(), joinAll), brief: "added: " + describe(rule.Settings(), joinSome),
		})
	}
	if !slices.Equal(oldOrder, newOrder) {
		found = append(found, compareValues("", orderKey, oldOrder, newOrder))
	}
	return found
}

func compareSettings(rule string, keys []string, before, after []policy.Setting) (found []difference) {
	for _, key := range keys {
		if was, now := valuesOf(before, key), valuesOf(after, key); !slices.Equal(was, now) {
			found = append(found, compareValues(rule, key, was, now))
		}
	}
	return found
}

func valuesOf(settings []policy.Setting, key string) []string {
	if i := slices.IndexFunc(settings, func(setting policy.Setting) bool { return setting.Key == key }); i >= 0 {
		return settings[i].Values
	}
	return nil
}

// compareValues names only the members that come and go if a list is too long to print.
func compareValues(rule, key string, was, now []string) difference {
	found := difference{Rule: rule, Key: key, Before: joinAll(was), After: joinAll(now)}
	switch added, removed := missingFrom(was, now), missingFrom(now, was); {
	case max(len(was), len(now)) <= longestList || min(len(was), len(now)) == 0:
		found.brief = joinSome(was) + " -> " + joinSome(now)
	case len(added)+len(removed) == 0:
		found.brief = "reordered"
	default:
		found.brief = "added " + joinSome(added) + "; removed " + joinSome(removed)
	}
	return found
}

// missingFrom returns the candidates that the list does not hold.
func missingFrom(list, candidates []string) []string {
	sorted := slices.Sorted(slices.Values(list))
	return slices.DeleteFunc(slices.Clone(candidates), func(candidate string) bool {
		_, isThere := slices.BinarySearch(sorted, candidate)
		return isThere
	})
}

func (d difference) subject() string {
	switch {
	case d.Rule == "":
		return d.Key
	case d.Key == "":
		return "rule " + d.Rule
	}
	return "rule " + d.Rule + ": " + d.Key
}

// describe puts settings on one line: "proto tcp, dport 80,443, exempt".
func describe(settings []policy.Setting, join func([]string) string) string {
	var parts []string
	for _, setting := range settings {
		if policy.KeyNamed(setting.Key).Type.IsSwitch {
			parts = append(parts, setting.Key)
		} else {
			parts = append(parts, setting.Key+" "+join(setting.Values))
		}
	}
	return strings.Join(parts, ", ")
}

func joinAll(values []string) string { return strings.Join(values, ",") }

func joinSome(values []string) string {
	if len(values) <= longestList {
		return cmp.Or(joinAll(values), "none")
	}
	const shown = longestList - 1
	return fmt.Sprintf("%s and %s more", joinAll(values[:shown]), display.Number(uint64(len(values)-shown)))
}
