package policy

import (
	"fmt"
	"slices"
)

// HasQuotaOfBoth reports whether the target or one of its rules has a quota that both directions spend.
func (l Limit) HasQuotaOfBoth() bool {
	return l.Quota.Both || slices.ContainsFunc(l.Rules, func(rule Rule) bool { return rule.Quota.Both })
}

// FollowQuotas keeps l in step with the limit of the target's other direction, as that changes from
// before to after: each quota that both directions spend is set in l too, or removed from it. For a
// rule's quota it uses the rule of the same name, which by default matches the answers to the other.
// It fails if l has a different quota there.
func (l *Limit) FollowQuotas(before, after Limit) error {
	if err := l.Quota.follow(before.Quota, after.Quota); err != nil {
		return err
	}
	for _, was := range before.Rules {
		if i := l.ruleIndex(was.Name); i >= 0 && was.Quota.Both {
			l.followRule(i, was, after)
		}
	}
	for _, rule := range after.Rules {
		if !rule.Quota.Both {
			continue
		}
		if l.ruleIndex(rule.Name) < 0 {
			if !rule.hasAnswers() {
				return &InvalidError{Rule: rule.Name, Key: "quota-both", Err: fmt.Errorf(
					"cannot tell the answers to traffic that is matched by from or mark: first give the other direction a rule %s", rule.Name)}
			}
			l.Rules = append(l.Rules, Rule{Name: rule.Name, Match: rule.answers()})
		}
		if err := l.Rules[l.ruleIndex(rule.Name)].Quota.follow(Quota{}, rule.Quota); err != nil {
			err.Rule = rule.Name
			return err
		}
	}
	return nil
}

// Follower returns the limit that the other direction starts from if it has none, before FollowQuotas:
// it exempts the answers to what l exempts, and observes or polices if l does.
func (l Limit) Follower() Limit {
	follower := Limit{Observe: l.Observe}
	if l.Mode == Police {
		follower.Mode = Police
	}
	for _, rule := range l.Rules {
		if (rule.Exempt || rule.Quota.Both) && rule.hasAnswers() {
			follower.Rules = append(follower.Rules, Rule{Name: rule.Name, Match: rule.answers(), Exempt: rule.Exempt})
		}
	}
	return follower
}

// ExemptOneWay names the exempt rules whose answers the target's quota would hold in the other direction.
func (l Limit) ExemptOneWay(other Limit) (names []string) {
	for _, rule := range l.Rules {
		isAnswered := func(r Rule) bool { return r.Exempt && (r.Name == rule.Name || r.equal(rule.answers())) }
		if l.Quota.Both && l.Quota.Holds() && rule.Exempt && !slices.ContainsFunc(other.Rules, isAnswered) {
			names = append(names, rule.Name)
		}
	}
	return names
}

// followRule takes the quota that it had with another rule off a rule of l. If it has only matched
// the answers to that rule, it follows that rule's matchers, or goes with its quota.
func (l *Limit) followRule(i int, was Rule, after Limit) {
	own := &l.Rules[i]
	if own.Quota == was.Quota {
		own.Quota = Quota{}
	}
	if !own.equal(was.answers()) {
		return
	}
	if j := after.ruleIndex(was.Name); j >= 0 && after.Rules[j].Quota.Both {
		own.Match = after.Rules[j].answers()
	} else if own.Buckets == (Buckets{}) && !own.Exempt {
		l.Rules = slices.Delete(l.Rules, i, i+1)
	}
}

func (q *Quota) follow(before, after Quota) *InvalidError {
	if before.Both && *q == before {
		*q = Quota{}
	}
	if !after.Both {
		return nil
	}
	joined := *q
	if joined.Both = true; !q.IsZero() && joined != after {
		return invalid("quota-both", "meets another quota, %s, in the other direction: remove that one, or make the two the same", q.Allowance)
	}
	*q = after
	return nil
}

func (l Limit) ruleIndex(name string) int {
	return slices.IndexFunc(l.Rules, func(rule Rule) bool { return rule.Name == name })
}

// hasAnswers reports whether the packets that go the other way can be told.
func (m Match) hasAnswers() bool { return len(m.From) == 0 && m.Mark.IsZero() }

// answers matches the packets that go the other way.
func (m Match) answers() Match {
	m = m.clone()
	m.Src, m.Dst, m.Sport, m.Dport, m.SrcMAC, m.DstMAC = m.Dst, m.Src, m.Dport, m.Sport, m.DstMAC, m.SrcMAC
	return m
}
