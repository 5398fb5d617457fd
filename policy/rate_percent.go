package policy

import (
	"strconv"
	"strings"
)

// wholePart is 100% as a Rate's Part.
const wholePart = 100_00

// parseRateOrPercent also reads a part of the rate above, such as 25%.
func parseRateOrPercent(text string) (Rate, error) {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if !isPercent {
		return ParseRate(text)
	}
	q, err := parseQuantity(number, "a percentage")
	if err == nil && q.unit == "" {
		if part, isWhole := q.scaled(wholePart/100, 1); isWhole && part > 0 && part <= wholePart {
			return Rate{Part: uint16(part)}, nil
		}
	}
	return Rate{}, refuse(text, "is not a percentage: write one from 0.01%% to 100%%")
}

func (r Rate) percent() string { return strconv.FormatFloat(float64(r.Part)/100, 'f', -1, 64) + "%" }

// of turns a percentage into that part of a rate. It leaves any other rate as it is.
func (r Rate) of(whole Rate) Rate {
	if r.Part == 0 || whole.PerSecond == 0 {
		return r
	}
	least := uint64(minBitRate)
	if whole.Packets {
		least = 1
	}
	return Rate{PerSecond: max(whole.PerSecond*uint64(r.Part)/wholePart, least), Packets: whole.Packets}
}

// WithoutPercentages returns the limit with each percentage turned into a rate.
func (l Limit) WithoutPercentages() Limit {
	l.Share.MinRate = l.Share.MinRate.of(l.Shared.Rate)
	l.Rules = append([]Rule(nil), l.Rules...)
	nesting := l.Nesting()
	for _, i := range nesting.ParentsFirst() {
		rule, whole := &l.Rules[i], l.above(nesting, i).Shared.Rate
		rule.Shared.Rate, rule.Share.MinRate = rule.Shared.Rate.of(whole), rule.Share.MinRate.of(whole)
	}
	return l
}

// checkPercentages refuses those that WithoutPercentages has left.
func (l Limit) checkPercentages() *InvalidError {
	if l.Shared.Rate.Part != 0 {
		return invalid("rate", "%s has no rate above it to be a part of: only a rule's can be a percentage", l.Shared.Rate)
	}
	for _, rule := range append([]Rule{{Buckets: l.Buckets}}, l.Rules...) {
		for i, rate := range []Rate{rule.Shared.Rate, rule.Share.MinRate} {
			if rate.Part != 0 {
				err := invalid([]string{"rate", "min-rate"}[i], "%s has no rate above it to be a part of: give the target or a parent one", rate)
				err.Rule = rule.Name
				return err
			}
		}
	}
	return nil
}
