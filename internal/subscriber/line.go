package subscriber

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nettb/nettb/policy"
)

// planTexts are a plan's cells, in the order of the columns.
type planTexts [columnCount - downColumn]string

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
	texts[overQuotaColumn-downColumn] = string(p.Quota.Over)
	return texts
}

// Lines turns valid subscribers into lines of text, with a tab between the columns, and back. Equal
// subscribers have equal lines. Thousands share a few plans, so it works each plan out only once.
type Lines struct {
	texts map[Plan]string
	plans map[string]Plan
}

// NewLines returns a Lines for one goroutine.
func NewLines() Lines { return Lines{map[Plan]string{}, map[string]Plan{}} }

// Encode returns a subscriber's line, which starts with its name and a tab.
func (l Lines) Encode(s *Subscriber) string {
	plan, isKnown := l.texts[s.Plan]
	if !isKnown {
		texts := s.texts()
		plan = strings.Join(texts[:], "\t")
		l.texts[s.Plan] = plan
	}
	const usualLength = 128
	line := append(append(make([]byte, 0, usualLength), s.Name...), '\t')
	for _, prefix := range s.Addresses {
		line = append(prefix.AppendTo(line), ' ')
	}
	return string(line) + "\t" + s.Site + "\t" + plan
}

// Decode is the reverse of Encode.
func (l Lines) Decode(line string) (s Subscriber, err error) {
	cells := strings.SplitN(line, "\t", downColumn+1)
	if len(cells) <= downColumn {
		return s, fmt.Errorf("%s is not a subscriber", policy.Quote(line))
	}
	plan, isKnown := l.plans[cells[downColumn]]
	if s.Plan = plan; !isKnown {
		for i, text := range strings.SplitN(cells[downColumn], "\t", len(planTexts{})) {
			if err := s.set(downColumn+i, text); err != nil {
				return s, err
			}
		}
		l.plans[cells[downColumn]] = s.Plan
	}
	s.Name, s.Site = cells[nameColumn], cells[siteColumn]
	s.Addresses, err = appendAddresses(nil, cells[addressesColumn])
	return s, err
}
