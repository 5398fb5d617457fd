package loader

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/policy"
)

// Span is the length of the periods in a history.
type Span = usage.Span

// The spans. A subscriber has no hours.
const (
	ByHour  = usage.Hour
	ByDay   = usage.Day
	ByMonth = usage.Month
)

// Period is the traffic of a Target, a Rule or a Subscriber in one Direction, from when it Starts. It
// has the Bytes and Packets, and for a target's month the P95 in bits per second.
type Period = usage.Period

// HistoryQuery chooses some of the history of a target, which need not have a limit now.
type HistoryQuery struct {
	Target     policy.Target
	Directions []policy.Direction
	Span       Span
	// From and To, where set, keep to the periods that start at From or later, and before To.
	From, To time.Time
	// With none of these, it is for the whole target's traffic.
	Rule, Subscriber string
	AllSubscribers   bool
}

// History hands visit the periods that had traffic, some at a time, as of the last save. If
// unknownBefore is set, the store was damaged then, and earlier traffic may be missing.
func (l *Loader) History(ctx context.Context, q HistoryQuery, visit func([]Period) error) (unknownBefore time.Time, err error) {
	label, err := l.labels(ctx, q.Target)
	if err != nil {
		return unknownBefore, err
	}
	query := usage.Query{Span: q.Span, From: q.From, To: q.To, Rule: q.Rule, Subscriber: q.Subscriber, AllSubscribers: q.AllSubscribers}
	known := map[string]string{}
	query.Label = func(account, direction string) string {
		if !slices.ContainsFunc(q.Directions, func(d policy.Direction) bool { return d.String() == direction }) {
			return ""
		} else if _, isKnown := known[account]; !isKnown {
			known[account] = label(account)
		}
		return known[account]
	}
	return l.store.Usage().History(query, visit)
}

// labels returns a function that names an account as the caller would, if it is one of a target's.
func (l *Loader) labels(ctx context.Context, target policy.Target) (func(account string) string, error) {
	limits, err := l.Status(ctx, target)
	if err != nil && !errors.Is(err, ErrAbsent) && !errors.Is(err, ErrStopped) {
		return nil, err
	}
	var owners part.Owners
	var asked usage.Owner
	err = l.read(ctx, func(s *enforce.Session) (err error) {
		owners, err = part.NewOwners(s.Locator)
		asked = owners.For(target)
		return err
	})
	inForce := map[usage.Owner]string{}
	for _, limit := range limits {
		if limit.report != nil && limit.report.Revision != nil && limit.report.Revision.Usage.Name != "" {
			inForce[owners.OwnerOf(limit.report.Revision.Usage.Name).Identity()] = limit.Target.String()
		}
	}
	return func(account string) string {
		owner := owners.OwnerOf(account)
		matchesMark, _ := path.Match(target.String(), owner.String())
		switch {
		case inForce[owner.Identity()] != "":
			return inForce[owner.Identity()]
		case part.Owns(asked, owner):
			return policy.Target{Kind: target.Kind, Owner: target.Owner, Interface: owner.Target.Interface}.String()
		// A namespace that had no name is shown apart, as others may have had the same process id.
		case target.Kind == policy.Pid && asked.Namespace == "" && part.Owns(asked, usage.Owner{Target: owner.Target}),
			matchesMark && strings.Contains(target.Interface, "@"):
			return owner.String()
		}
		return ""
	}, err
}

// TimeZone returns the zone in which the days of quotas and of the history begin.
func (l *Loader) TimeZone() *time.Location { return l.store.Usage().Zone() }

// SetTimeZone takes a name such as Asia/Tokyo, or "machine" for the machine's own zone, which is the default.
func (l *Loader) SetTimeZone(ctx context.Context, name string) error {
	if err := usage.CheckZone(name); err != nil {
		return &policy.InvalidError{Err: err}
	}
	return enforce.Write(ctx, l.store, l.engine, func(*enforce.Session) error { return l.store.Usage().SetZone(name) })
}
