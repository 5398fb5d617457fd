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
	"unicode"
	"unicode/utf8"

	"github.com/nettb/nettb/policy"
)

const longestName = 200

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
	columnCount
)

var columns = [columnCount]string{"name", "addresses", "site", "down", "up", "min-down", "min-up", "quota", "over-quota", "reset-day"}

// Subscriber is a named customer or peer.
type Subscriber struct {
	Name      string
	Addresses []netip.Prefix
	Site      string
	Plan
}

// Plan is what a subscriber may use.
type Plan struct {
	Down, Up Rates
	// Quota is spent by both directions, and has a fixed window.
	Quota policy.Quota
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
		s.Addresses, err = appendAddresses(nil, text)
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

// appendAddresses reads a list with commas, semicolons or spaces, and leaves out repeats.
func appendAddresses(addresses []netip.Prefix, list string) ([]netip.Prefix, error) {
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		prefix, err := policy.ParsePrefix(word)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, prefix)
	}
	return tidyAddresses(addresses), nil
}

func tidyAddresses(addresses []netip.Prefix) []netip.Prefix {
	slices.SortFunc(addresses, netip.Prefix.Compare)
	return slices.Compact(addresses)
}

func parseRate(text string) (policy.Rate, error) {
	if text == "" {
		return policy.Rate{}, nil
	}
	rate, err := policy.ParseRate(text)
	if rate.Packets {
		return policy.Rate{}, fmt.Errorf("%s counts packets, and a plan counts bits: write a rate such as 100mbit", policy.Quote(text))
	}
	return rate, err
}

// parseMinimum takes zero, in any unit, for no minimum.
func parseMinimum(text string) (policy.Rate, error) {
	if strings.HasPrefix(text, "0") && !strings.ContainsAny(text, "123456789") {
		return policy.Rate{}, nil
	}
	return parseRate(text)
}

// Validate checks a subscriber on its own. An error starts with the column at fault.
func (s Subscriber) Validate() error {
	if len(s.Addresses) == 0 {
		return errors.New("addresses is missing: give an address or a prefix, such as 100.64.0.12 or fd00:12::/56")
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
	return cmp.Or(checkName("name", s.Name), checkName("site", s.Site))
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
	case p.Down.Rate.IsZero() && p.Up.Rate.IsZero():
		return errors.New("down and up are both missing: give a rate such as 100mbit for one of them, or for each")
	case p.Quota.Allowance.Amount.Unit == policy.Packets:
		return fmt.Errorf("quota %s counts packets, and a plan counts bytes: write an amount such as 500GB", p.Quota.Allowance)
	case p.Quota.Over.Rate().Packets:
		return fmt.Errorf("over-quota %s counts packets, and a plan counts bits: write a rate such as 1mbit", p.Quota.Over)
	case p.Down.isWithin(p.Quota.Over.Rate()) && p.Up.isWithin(p.Quota.Over.Rate()):
		return fmt.Errorf("over-quota %s is below neither down nor up, so it would slow nothing: lower it, or write count", p.Quota.Over)
	}
	var limit policy.Limit
	limit.Quota = p.Quota
	return cmp.Or(p.Down.check("down"), p.Up.check("up"), limit.Validate(policy.Egress))
}

func (r Rates) isWithin(most policy.Rate) bool {
	return !r.Rate.IsZero() && r.Rate.PerSecond <= most.PerSecond
}

func (r Rates) check(column string) error {
	if !r.Rate.IsZero() && r.MinRate.PerSecond > r.Rate.PerSecond {
		return fmt.Errorf("min-%[1]s %[2]s is above %[1]s %[3]s: lower the minimum, or raise the maximum", column, r.MinRate, r.Rate)
	}
	return nil
}
