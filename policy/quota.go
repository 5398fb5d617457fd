package policy

import (
	"math"
	"strings"
)

// A Quota is an amount of traffic for each period, and what happens beyond it.
type Quota struct {
	Allowance Allowance `json:"allowance,omitzero"`
	Window    Window    `json:"window,omitzero"`
	// ResetDay is the day on which a fixed month starts. A shorter month uses its last day.
	ResetDay uint8     `json:"reset-day,omitzero"`
	Over     OverQuota `json:"over,omitzero"`
	// Both makes the target's two directions spend one quota.
	Both bool `json:"both,omitzero"`
	// Free is for a rule whose traffic spends no quota, and is held by none. It goes with no other setting.
	Free bool `json:"free,omitzero"`
}

// An Allowance is bytes or packets for a period, as in 500GB/month.
type Allowance struct {
	Amount Size
	Period Period
}

// A Window says when a quota's use comes back.
type Window uint8

// The windows. A quota with none has a fixed one.
const (
	Fixed   Window = iota + 1 // all at once, as the period ends
	Sliding                   // bit by bit, one period after it was spent
)

// OverQuota is what happens beyond a quota: "block", "count", or a rate to slow down to. A quota
// with none blocks.
type OverQuota string

// The choices that are no rate.
const (
	Block OverQuota = "block"
	Count OverQuota = "count"
)

const expectedAllowance = "a quota: write an amount and a period, such as 500GB/month, 1GB/6h or 100p/1s"

var windowNames = []string{none, Fixed: "fixed", Sliding: "sliding"}

// IsZero reports whether none of the settings is set.
func (q Quota) IsZero() bool { return q == Quota{} }

// Holds reports whether the quota stops or slows traffic once it is used up.
func (q Quota) Holds() bool { return !q.IsZero() && q.Over != Count && !q.Free }

// Spares reports whether the target's quota leaves a rule to its own terms. The rule is free, or has only an
// over-quota: it then spends that quota, and this setting says what becomes of it beyond that.
func (q Quota) Spares() bool {
	return q == Quota{Free: true} || q == Quota{Over: q.Over} && q.Over != "" && q.Over != Block
}

// ParseAllowance reads an amount for a period, such as 500GB/month, 10GiB/day, 1GB/6h or 100p/1s.
func ParseAllowance(text string) (Allowance, error) {
	text = strings.TrimSpace(text)
	amountText, periodText, _ := strings.Cut(text, "/")
	if strings.TrimSpace(amountText) == "" || strings.TrimSpace(periodText) == "" {
		return Allowance{}, refuse(text, "is not %s", expectedAllowance)
	}
	amount, err := ParseAmount(amountText)
	if err != nil {
		return Allowance{}, err
	} else if amount.Amount == 0 {
		return Allowance{}, refuse(text, "allows nothing: write a larger amount, or none for no quota")
	}
	period, err := parsePeriod(periodText)
	if err != nil {
		return Allowance{}, err
	}
	return Allowance{amount, period}, nil
}

// ParseAmount reads bytes (120GB, 10GiB) or packets (100p). Only 0 may go without a unit. Unlike
// ParseSize it refuses tc's spellings, whose powers of 1024 would overdraw a provider's allowance.
func ParseAmount(text string) (Size, error) {
	const expected = "an amount: write bytes (500GB, 10GiB) or packets (100p)"
	q, err := parseQuantity(text, expected)
	if err != nil {
		return Size{}, err
	}
	m, base := cutMultiple(q.unit)
	switch one, isKnown := sizeUnit(q.unit); {
	case q.unit == "" && strings.Trim(q.number, "0.") != "":
		return Size{}, refuse(q.text, "has no unit: write %[1]sMB, %[1]sGB or %[1]sp", q.number)
	case m.power > 0 && !m.binary && (base == "" || base == "b"):
		return Size{}, refuse(q.text, "is ambiguous: write %s or %s", q.number+m.bytes(), q.number+multiple{power: m.power, binary: true}.bytes())
	case one.Unit == Nanoseconds, !isKnown && !strings.HasPrefix(strings.ToLower(base), "bit"):
		return Size{}, refuse(q.text, "is not %s", expected)
	default:
		if amount, _ := q.scaled(max(one.Amount, m.factor()), 1); amount > math.MaxInt64/8 {
			return Size{}, refuse(q.text, "is too large: write at most 1000000TB")
		}
	}
	return ParseSize(text)
}

// IsZero reports whether the allowance is not set.
func (a Allowance) IsZero() bool { return a == Allowance{} }

func (a Allowance) String() string {
	if a.IsZero() {
		return none
	}
	return a.Amount.String() + "/" + a.Period.String()
}

// MarshalText implements encoding.TextMarshaler.
func (a Allowance) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads what ParseAllowance reads, or "none".
func (a *Allowance) UnmarshalText(text []byte) error {
	return assignOptional(a, string(text), ParseAllowance)
}

func parseWindow(text string) (Window, error) {
	index, err := parseName[Window](text, "window", windowNames[Fixed:])
	return Fixed + index, err
}

func (w Window) String() string { return nameOf(w, windowNames) }

// MarshalText implements encoding.TextMarshaler.
func (w Window) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads fixed or sliding, or "none".
func (w *Window) UnmarshalText(text []byte) error {
	return assignOptional(w, string(text), parseWindow)
}

func parseResetDay(text string) (uint8, error) {
	day, err := parseWhole(text)
	if err != nil || day < 1 || day > 31 {
		return 0, refuse(text, "is not a day of the month: write a whole number from 1 to 31")
	}
	return uint8(day), nil
}

// ParseOverQuota reads block, count, or a rate.
func ParseOverQuota(text string) (OverQuota, error) {
	if word := OverQuota(strings.ToLower(strings.TrimSpace(text))); word == Block || word == Count {
		return word, nil
	}
	if !strings.ContainsAny(text, "0123456789") {
		return "", refuse(text, "is not what happens over a quota: write block, count, or a rate such as 1mbit")
	}
	rate, err := ParseRate(text)
	if err != nil {
		return "", err
	}
	return OverQuota(rate.String()), nil
}

// Rate returns the rate to slow down to, or the zero Rate.
func (o OverQuota) Rate() Rate {
	if o == "" || o == Block || o == Count {
		return Rate{}
	}
	rate, _ := ParseRate(string(o)) // Validate refuses any other text
	return rate
}

// HasQuota reports whether the target or one of the rules has a quota.
func (p Resolved) HasQuota() bool {
	for buckets := range p.AllBuckets() {
		if !buckets.Quota.Allowance.IsZero() {
			return true
		}
	}
	return false
}

// Beyond says what happens to traffic once a quota is used up: "blocked".
func (q Quota) Beyond() string {
	switch {
	case !q.Holds():
		return "only counted"
	case q.Over.Rate().IsZero():
		return "blocked"
	default:
		return "slowed to " + q.Over.Rate().String()
	}
}
