package subscriber

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nettb/nettb/policy"
)

// planTexts are a plan's cells, in the order of the columns.
type planTexts [labelColumn - downColumn]string

func (p Plan) texts() planTexts {
	rate := func(r policy.Rate) string {
		if r.IsZero() {
			return ""
		}
		return r.String()
	}
	texts := planTexts{rate(p.Down.Rate), rate(p.Up.Rate), rate(p.Down.MinRate), rate(p.Up.MinRate)}
	if !p.Quota.Allowance.IsZero() {
		texts[quotaColumn-downColumn] = p.Quota.Allowance.String()
	}
	if p.Quota.ResetDay != 0 {
		texts[resetDayColumn-downColumn] = strconv.Itoa(int(p.Quota.ResetDay))
	}
	if !p.Burst.IsZero() {
		texts[burstColumn-downColumn] = p.Burst.String()
	}
	if p.IsSuspended {
		texts[suspendedColumn-downColumn] = "true"
	}
	texts[overQuotaColumn-downColumn], texts[peakColumn-downColumn] = string(p.Quota.Over), rate(p.Peak)
	return texts
}

// Lines turns valid subscribers into lines of text, with a tab between the columns, and back. Equal
// subscribers have equal lines. Thousands share a few plans, so it works each plan out only once.
//
// Lines are stored. The columns from burst on are left out while they are all empty, so a line is the
// same as before there were any.
type Lines struct {
	texts map[Plan]string
	plans map[string]Plan
}

// mostPlans bounds the memory of a Lines where every subscriber has a plan of its own.
const mostPlans = 10_000

// NewLines returns a Lines for one goroutine.
func NewLines() Lines { return Lines{map[Plan]string{}, map[string]Plan{}} }

// Encode returns a subscriber's line, which starts with its name and a tab.
func (l Lines) Encode(s *Subscriber) string {
	plan, isKnown := l.texts[s.Plan]
	if !isKnown {
		texts := s.texts()
		if plan = strings.Join(texts[:], "\t"); len(l.texts) < mostPlans {
			l.texts[s.Plan] = plan
		}
	}
	if s.Label == "" {
		plan = strings.TrimSuffix(plan, strings.Repeat("\t", labelColumn-burstColumn))
	} else {
		plan += "\t" + s.Label
	}
	const usualLength = 128
	line := append(append(make([]byte, 0, usualLength), s.Name...), '\t')
	for _, prefix := range s.Addresses {
		line = append(prefix.AppendTo(line), ' ')
	}
	for _, mac := range s.MACs {
		line = append(append(line, mac.String()...), ' ')
	}
	return string(line) + "\t" + s.Site + "\t" + plan
}

// Decode is the reverse of Encode.
func (l Lines) Decode(line string) (s Subscriber, err error) {
	cells := strings.SplitN(line, "\t", downColumn+1)
	if len(cells) <= downColumn {
		return s, fmt.Errorf("%s is not a subscriber", policy.Quote(line))
	}
	planText := cells[downColumn]
	if end := strings.LastIndexByte(planText, '\t'); strings.Count(planText, "\t") == len(planTexts{}) {
		planText, s.Label = planText[:end], planText[end+1:]
	}
	plan, isKnown := l.plans[planText]
	if s.Plan = plan; !isKnown {
		planText = strings.Clone(planText)
		for i, text := range strings.SplitN(planText, "\t", len(planTexts{})) {
			if err := s.set(downColumn+i, text); err != nil {
				return s, err
			}
		}
		if len(l.plans) < mostPlans {
			l.plans[planText] = s.Plan
		}
	}
	s.Name, s.Site = cells[nameColumn], cells[siteColumn]
	_, err = s.addAddresses(cells[addressesColumn])
	return s, err
}
