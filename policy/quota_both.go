package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// HasQuotaBoth reports whether the target or one of its rules has a quota that both directions spend.
func HasQuotaBoth(l Limit) bool {
	return l.Quota.Both || slices.ContainsFunc(l.Rules, func(rule Rule) bool { return rule.Quota.Both })
}

// FollowQuotas keeps l in step with the limit of the target's other direction, as that changes from
// before to after: each quota that both directions spend is set in l too, or removed from it. For a
// rule's quota it uses the rule of the same name, which by default matches the answers to the other.
// It fails if l has a different quota there.
func FollowQuotas(l *Limit, before, after Limit) error {
	if err := followQuota(&l.Quota, before.Quota, after.Quota); err != nil {
		return err
	}
	for _, was := range before.Rules {
		if i := ruleIndex(l.Rules, was.Name); i >= 0 && was.Quota.Both {
			if err := followRule(l, i, was, after); err != nil {
				return err
			}
		}
	}
	for _, rule := range after.Rules {
		if !rule.Quota.Both {
			continue
		}
		if ruleIndex(l.Rules, rule.Name) < 0 {
			if err := checkAnswers(rule, *l); err != nil {
				return err
			}
			l.Rules = append(l.Rules, Rule{Name: rule.Name, Match: answers(rule.Match)})
		}
		if err := followQuota(&l.Rules[ruleIndex(l.Rules, rule.Name)].Quota, Quota{}, rule.Quota); err != nil {
			err.Rule = rule.Name
			return err
		}
	}
	return nil
}

// Follower returns the limit that the other direction starts from if it has none, before FollowQuotas:
// it exempts or spares the answers to what l does, and observes or polices if l does. It has no
// subscribers, whose plans nobody has asked for in that direction, and so no rules for sites.
func Follower(l Limit) Limit {
	follower := Limit{Observe: l.Observe}
	if l.Mode == Police {
		follower.Mode = Police
	}
	for _, rule := range l.Rules {
		if spares := rule.Quota.Spares() && l.Quota.Both; (rule.Exempt || rule.Quota.Both || spares) && checkAnswers(rule, follower) == nil {
			answer := Rule{Name: rule.Name, Match: answers(rule.Match), Exempt: rule.Exempt}
			if spares {
				answer.Quota = rule.Quota
			}
			follower.Rules = append(follower.Rules, answer)
		}
	}
	return follower
}

// ExemptOneWay names the exempt and spared rules whose answers the target's quota would hold in the other direction.
func ExemptOneWay(l, other Limit) (names []string) {
	isFree := func(r Rule) bool { return r.Exempt || r.Quota.Spares() }
	for _, rule := range l.Rules {
		isAnswered := func(r Rule) bool { return isFree(r) && (r.Name == rule.Name || isAnswer(r.Match, rule.Match)) }
		if l.Quota.Both && l.Quota.Holds() && isFree(rule) && !slices.ContainsFunc(other.Rules, isAnswered) {
			names = append(names, rule.Name)
		}
	}
	return names
}

// followRule takes the quota that it had with another rule off a rule of l. If it has only matched
// the answers to that rule, it follows that rule's matchers, or goes with its quota.
func followRule(l *Limit, i int, was Rule, after Limit) error {
	own := &l.Rules[i]
	if own.Quota.Both {
		own.Quota = Quota{}
	}
	if !isAnswer(own.Match, was.Match) {
		return nil
	}
	if j := ruleIndex(after.Rules, was.Name); j >= 0 && after.Rules[j].Quota.Both {
		own.Match = answers(after.Rules[j].Match)
		return checkAnswers(after.Rules[j], *l)
	}
	if own.Buckets == (Buckets{}) && !own.Exempt {
		l.Rules = slices.Delete(l.Rules, i, i+1)
	}
	return nil
}

func followQuota(q *Quota, before, after Quota) *InvalidError {
	// The two differ if a command was killed between the directions, and repeating it must mend that.
	if before.Both && q.Both {
		*q = Quota{}
	}
	if !after.Both {
		return nil
	}
	joined := *q
	if joined.Both = true; !q.IsZero() && joined != after {
		return &InvalidError{Key: "quota-both", Err: fmt.Errorf(
			"meets another quota, %s, in the other direction: remove that one, or make the two the same", q.Allowance)}
	}
	*q = after
	return nil
}

func ruleIndex(rules []Rule, name string) int {
	return slices.IndexFunc(rules, func(rule Rule) bool { return rule.Name == name })
}

// checkAnswers fails if the other direction's limit cannot tell the packets that answer a rule's.
func checkAnswers(rule Rule, other Limit) error {
	var err error
	matchers := rule.Matchers()
	switch i := slices.IndexFunc(matchers, func(s Setting) bool { return KeyNamed(s.Key).Answer == "" }); {
	case i >= 0:
		err = fmt.Errorf("cannot tell the answers to traffic that is matched by %s: first give the other direction a rule %s", matchers[i].Key, rule.Name)
	case len(rule.Site) > 0 && other.Subscribers.IsZero():
		err = errors.New("cannot tell the answers to a site's traffic, as the other direction has no subscribers: first give it the same file")
	default:
		return nil
	}
	return &InvalidError{Rule: rule.Name, Key: "quota-both", Err: err}
}

// answers matches the packets that go the other way.
func answers(m Match) Match {
	var rule Rule
	for _, matcher := range m.Matchers() {
		_ = rule.Set(cmp.Or(KeyNamed(matcher.Key).Answer, matcher.Key), matcher.Values...) // what was printed reads back
	}
	return rule.Match
}

func isAnswer(m, to Match) bool {
	return Rule{Match: m}.Equal(Rule{Match: answers(to)})
}
