package policy

import "math/bits"

// A ruleSet holds some of a limit's rules, by their index.
type ruleSet [MaxRules / 64]uint64

func (s *ruleSet) has(rule int) bool { return s[rule/64]>>(rule%64)&1 != 0 }

func (s *ruleSet) put(rule int, isIn bool) {
	if s[rule/64] &^= 1 << (rule % 64); isIn {
		s[rule/64] |= 1 << (rule % 64)
	}
}

func (s *ruleSet) intersect(other *ruleSet) {
	for i := range s {
		s[i] &= other[i]
	}
}

func (s *ruleSet) unite(other *ruleSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// first returns the earliest rule, if there is one.
func (s *ruleSet) first() (rule int, isThere bool) {
	for i, word := range s {
		if word != 0 {
			return 64*i + bits.TrailingZeros64(word), true
		}
	}
	return 0, false
}

func rulesWhere(rules []Rule, holds func(*Rule) bool) (s ruleSet) {
	for i := range rules {
		s.put(i, holds(&rules[i]))
	}
	return s
}
