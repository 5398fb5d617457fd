package policy

import (
	"cmp"
	"slices"
	"strings"
)

// Subscribers gives each customer or peer that a file names a plan of their own.
type Subscribers struct {
	// File is the path of a CSV file. Limits that name the same one share its subscribers.
	File string         `json:"file,omitzero"`
	Side SubscriberSide `json:"side,omitzero"`
	// Sites is the path of a file of nested sites. Limits that name the same one share their rates.
	Sites string `json:"sites,omitzero"`
}

// A SubscriberSide says which of a packet's addresses is the subscriber's.
type SubscriberSide uint8

// The sides. A limit with none takes the destination at egress, and the source at ingress.
const (
	SubscriberSrc SubscriberSide = iota + 1 // the plan's up applies
	SubscriberDst                           // the plan's down applies
)

var sideNames = []string{none, SubscriberSrc: "src", SubscriberDst: "dst"}

// A SiteName names a group of subscribers, as their file does.
type SiteName string

func (s SiteName) String() string { return string(s) }

// ResolvedSubscribers are the subscribers of a Plan.
type ResolvedSubscribers struct {
	Subscribers
	Mode   Mode   // Police or Shape
	Reason string // why Auto polices them
}

// IsZero reports whether there are no subscribers.
func (s Subscribers) IsZero() bool { return s == Subscribers{} }

// SideAt returns the side that holds for a limit in a direction.
func (s Subscribers) SideAt(direction Direction) SubscriberSide {
	if direction == Ingress {
		return cmp.Or(s.Side, SubscriberSrc)
	}
	return cmp.Or(s.Side, SubscriberDst)
}

func parseFileName(text string) (string, error) {
	if text = strings.TrimSpace(text); !isPrintable(text) || text == "-" {
		return "", refuse(text, "is not a file that can be read again: write a path such as /etc/nettb/subscribers.csv")
	}
	return text, nil
}

func parseSide(text string) (SubscriberSide, error) {
	index, err := parseName[SubscriberSide](text, "side", sideNames[SubscriberSrc:])
	return SubscriberSrc + index, err
}

func parseSiteName(text string) (SiteName, error) {
	if !isPrintable(text) {
		return "", refuse(text, "is not a site: write its name as the subscribers' file does")
	}
	return SiteName(text), nil
}

func (s SubscriberSide) String() string { return nameOf(s, sideNames) }

// MarshalText implements encoding.TextMarshaler.
func (s SubscriberSide) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads src or dst, or "none".
func (s *SubscriberSide) UnmarshalText(text []byte) error {
	return assignOptional(s, string(text), parseSide)
}

// checkSubscribers refuses what needs subscribers and has none, and what they would override.
func (l Limit) checkSubscribers() *InvalidError {
	hasFile := l.Subscribers.File != ""
	switch {
	case !hasFile && l.Subscribers.Side != 0:
		return invalid("subscriber-side", "%s has no subscribers to go with: add a file of them, or set subscriber-side to none", l.Subscribers.Side)
	case !hasFile && l.Subscribers.Sites != "":
		return invalid("sites", "%s has no subscribers to hold: add a file of them, or set sites to none", Quote(l.Subscribers.Sites))
	case hasFile && l.Mode == Leaky:
		return invalid("subscribers", "cannot have their plans in mode leaky: use mode shape")
	}
	for _, rule := range slices.Concat([]Rule{{Buckets: l.Buckets}}, l.Rules) {
		var err *InvalidError
		per := cmp.Or(rule.Per, l.Per)
		switch {
		case !hasFile && len(rule.Site) > 0:
			err = invalid("site", "%s has no subscribers to pick from: give the target a file of them", Quote(string(rule.Site[0])))
		case hasFile && !rule.ShareBy.IsZero():
			err = invalid("share-by", "%s has no effect beside subscribers, who get equal parts: set it to none", rule.ShareBy)
		case hasFile && rule.Name != "" && per.Key > PerFlow && (!rule.Per.IsZero() || !rule.Flow.Rate.IsZero()):
			err = invalid("per", "%s has no effect on subscribers, whose plans take the place of address buckets: give the rule per flow", per)
		default:
			continue
		}
		err.Rule = rule.Name
		return err
	}
	return nil
}

// subscribers plans each plan as an address's bucket, and lets subscribers divide all that is shaped.
func (p *resolver) subscribers(resolved *Resolved, limit Limit) {
	if limit.Subscribers.File == "" {
		return
	}
	bySubscriber := Per{PerSubscriber, ipv4Bits, ipv6Bits}
	sample := p.bucket("", "flow-", Bucket{Rate: Rate{PerSecond: maxBitRate}})
	resolved.Subscribers = ResolvedSubscribers{limit.Subscribers, sample.Mode, sample.Reason}
	if resolved.Shared.Waits() {
		resolved.ShareBy = bySubscriber
	}
	for i := range resolved.Rules {
		if rule := &resolved.Rules[i]; rule.Shared.Waits() || !rule.Share.IsZero() {
			rule.ShareBy = bySubscriber
		}
	}
}
