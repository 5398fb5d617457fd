// Package subscriber is subscribers as plain data: their plans, and the files that list them.
// Package table puts them in force.
package subscriber

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	longestName = 200
	// A boost comes back at the plan's rate, and the kernel's clocks reach only so far.
	longestRefill = 30 * 24 * time.Hour
)

// The columns, which are also the flags of `nettb subscribers set`.
const (
	nameColumn = iota
	addressesColumn
	siteColumn
	downColumn
	upColumn
	minDownColumn
	minUpColumn
	quotaColumn
	overQuotaColumn
	resetDayColumn
	burstColumn
	peakColumn
	suspendedColumn
	labelColumn
	columnCount
)

var columns = [columnCount]string{
	"name", "addresses", "site", "down", "up", "min-down", "min-up", "quota", "over-quota", "reset-day", "burst", "peak", "suspended", "label",
}

// Subscriber is a named customer or peer.
type Subscriber struct {
	Name      string
	Addresses []netip.Prefix
	// MACs go before any subscriber's Addresses.
	MACs []policy.MAC
	Site string
	// Label is a name for people. It need not differ from those of others.
	Label string
	Plan
}

// Title is the name, with the label beside it.
func (s *Subscriber) Title() string { return maps.FlowSubscriber{Name: s.Name, Label: s.Label}.Title() }

// Plan is what a subscriber may use.
type Plan struct {
	Down, Up Rates
	// Quota is spent by both directions, and has a fixed window.
	Quota policy.Quota
	// Burst and Peak are a boost: so much may pass at up to that rate, in each direction that has a lower one.
	Burst policy.Size
	Peak  policy.Rate
	// IsSuspended lets only exempt traffic pass.
	IsSuspended bool
}

// Rates are one direction of a plan. With no Rate, that direction is only counted.
type Rates struct{ Rate, MinRate policy.Rate }

// At returns the rates for packets that have the subscriber's address on a side.
func (p Plan) At(side policy.SubscriberSide) Rates {
	if side == policy.SubscriberSrc {
		return p.Up
	}
	return p.Down
}

// Set changes one column. No text, or "none", empties it. An error starts with the value.
func (s *Subscriber) Set(column, text string) error {
	index := slices.Index(columns[:], column)
	if index <= nameColumn {
		return fmt.Errorf("%s is for a column that cannot be set: use one of %s", policy.Quote(text), strings.Join(columns[addressesColumn:], ", "))
	}
	return s.set(index, text)
}

func (s *Subscriber) set(column int, text string) (err error) {
	if text = strings.TrimSpace(text); column != nameColumn && strings.EqualFold(text, "none") {
		text = ""
	}
	switch column {
	case nameColumn:
		s.Name = text
	case addressesColumn:
		s.Addresses, s.MACs = nil, nil
		ambiguity, err := s.addAddresses(text)
		return cmp.Or(err, ambiguity)
	case labelColumn:
		s.Label = plainLabel(text)
	case burstColumn:
		s.Burst, err = parseBurst(text)
	case peakColumn:
		s.Peak, err = parseRate(text)
	case suspendedColumn:
		s.IsSuspended, err = policy.ParseBool(cmp.Or(text, "false"))
	case siteColumn:
		s.Site = text
	case downColumn:
		s.Down.Rate, err = parseRate(text)
	case upColumn:
		s.Up.Rate, err = parseRate(text)
	case minDownColumn:
		s.Down.MinRate, err = parseMinimum(text)
	case minUpColumn:
		s.Up.MinRate, err = parseMinimum(text)
	default:
		var limit policy.Limit
		limit.Quota = s.Quota
		err = limit.Set(columns[column], cmp.Or(text, "none"))
		s.Quota = limit.Quota
	}
	return err
}

// plainLabel makes one short line of any text, as a label is never worth refusing a file for.
func plainLabel(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\ufffd"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	text = strings.Join(words, " ")
	return strings.TrimSpace(strings.ToValidUTF8(text[:min(len(text), longestName)], ""))
}

func parseBurst(text string) (policy.Size, error) {
	if text == "" {
		return policy.Size{}, nil
	}
	size, err := policy.ParseSize(text)
	if err == nil && (size.Unit == policy.Packets || size.Amount == 0) {
		return policy.Size{}, fmt.Errorf("%s is no boost: write bytes or a time at the peak, such as 50MB or 10s, or none", policy.Quote(text))
	}
	return size, err
}

func isZero(text string) bool {
	return strings.HasPrefix(text, "0") && !strings.ContainsAny(text, "123456789")
}

func parseRate(text string) (policy.Rate, error) {
	if text == "" {
		return policy.Rate{}, nil
	}
	if isZero(text) {
		return policy.Rate{}, fmt.Errorf("%s may mean no limit or no traffic: write none for no limit, or set suspended to true for no traffic", policy.Quote(text))
	}
	rate, err := policy.ParseRate(text)
	if rate.Packets {
		return policy.Rate{}, fmt.Errorf("%s counts packets, and a plan counts bits: write a rate such as 100mbit", policy.Quote(text))
	}
	return rate, err
}

// parseMinimum takes zero, in any unit, for no minimum.
func parseMinimum(text string) (policy.Rate, error) {
	if isZero(text) {
		return policy.Rate{}, nil
	}
	return parseRate(text)
}

// Validate checks a subscriber on its own. An error starts with the column at fault.
func (s Subscriber) Validate() error {
	if !s.HasAddress() {
		return errors.New("addresses is missing: give one such as 100.64.0.12, fd00:12::/56 or 02:00:5e:10:00:01")
	}
	for _, mac := range s.MACs {
		if err := checkMAC(mac); err != nil {
			return fmt.Errorf("addresses %w", err)
		}
	}
	for _, prefix := range s.Addresses {
		if !prefix.IsValid() || prefix != prefix.Masked() {
			return fmt.Errorf("addresses %s is not a prefix: make it with policy.ParsePrefix", prefix)
		}
	}
	var again Subscriber
	for i, text := range s.texts() {
		if err := again.set(downColumn+i, text); err != nil {
			return fmt.Errorf("%s %w", columns[downColumn+i], err)
		}
	}
	if again.Plan != s.Plan {
		return errors.New("quota has a setting that a subscriber's cannot have: keep to quota, over-quota and reset-day")
	}
	return cmp.Or(s.checkNames(), s.check())
}

func (s Subscriber) checkNames() error {
	if s.Name == "" {
		return errors.New("name is missing: give each subscriber one")
	}
	return cmp.Or(checkName("name", s.Name), checkName("site", s.Site), checkName("label", s.Label))
}

func checkName(column, name string) error {
	switch {
	case !utf8.ValidString(name):
		return fmt.Errorf("%s %s is not UTF-8: save the file as CSV UTF-8", column, policy.Quote(name))
	case strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		return fmt.Errorf("%s %s has a line break, a control character or a space at its end: remove that", column, policy.Quote(name))
	case len(name) > longestName:
		return fmt.Errorf("%s %s is over %d bytes long: shorten it", column, policy.Quote(name), longestName)
	}
	return nil
}

func (p Plan) check() error {
	switch {
	case p.Quota.Allowance.Amount.Unit == policy.Packets:
		return fmt.Errorf("quota %s counts packets, and a plan counts bytes: write an amount such as 500GB", p.Quota.Allowance)
	case p.Quota.Over.Rate().Packets:
		return fmt.Errorf("over-quota %s counts packets, and a plan counts bits: write a rate such as 1mbit", p.Quota.Over)
	case p.Down.isWithin(p.Quota.Over.Rate()) && p.Up.isWithin(p.Quota.Over.Rate()):
		return fmt.Errorf("over-quota %s is below neither down nor up, so it would slow nothing: lower it, or write count", p.Quota.Over)
	}
	var limit policy.Limit
	limit.Quota = p.Quota
	return cmp.Or(p.Down.check("down"), p.Up.check("up"), p.checkBoost(), limit.Validate(policy.Egress))
}

func (p Plan) checkBoost() error {
	isBoosted := func(r Rates) bool { return !r.Rate.IsZero() && r.Rate.PerSecond < p.Peak.PerSecond }
	isEndless := func(r Rates) bool {
		return isBoosted(r) && policy.Size{Amount: p.BoostBytes(), Unit: policy.Bytes}.Duration(r.Rate) > longestRefill
	}
	switch {
	case p.Burst.IsZero() && p.Peak.IsZero():
	case p.Peak.IsZero():
		return fmt.Errorf("burst %s has no peak to go with: add the rate at which it may pass, or set burst to none", p.Burst)
	case p.Burst.IsZero():
		return fmt.Errorf("peak %s has no burst to go with: add how much may pass at that rate, such as 50MB, or set peak to none", p.Peak)
	case !isBoosted(p.Down) && !isBoosted(p.Up):
		return fmt.Errorf("peak %s is above neither down nor up, so it would speed nothing up: raise it, or set burst and peak to none", p.Peak)
	case isEndless(p.Down) || isEndless(p.Up):
		return fmt.Errorf("burst %s would take over 30 days to come back at the plan's rate: lower it", p.Burst)
	}
	return nil
}

// BoostBytes is the Burst in bytes.
func (p Plan) BoostBytes() uint64 { return p.Burst.Tokens(p.Peak) }

func (r Rates) isWithin(most policy.Rate) bool {
	return !r.Rate.IsZero() && r.Rate.PerSecond <= most.PerSecond
}

func (r Rates) check(column string) error {
	if !r.Rate.IsZero() && r.MinRate.PerSecond > r.Rate.PerSecond {
		return fmt.Errorf("min-%[1]s %[2]s is above %[1]s %[3]s: lower the minimum, or raise the maximum", column, r.MinRate, r.Rate)
	}
	return nil
}
