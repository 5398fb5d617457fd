package loader

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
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
	// A limit keeps the name that it began with, so a renamed interface has its history under another.
	limits, err := l.Status(ctx, q.Target)
	if err != nil && !errors.Is(err, ErrAbsent) && !errors.Is(err, ErrStopped) {
		return unknownBefore, err
	}
	shown := map[string]string{}
	for _, limit := range limits {
		if limit.report != nil && limit.report.Revision != nil && limit.report.Revision.Usage.Name != "" {
			shown[limit.report.Revision.Usage.Name] = limit.Target.String()
		}
	}
	includes := func(target, direction string) bool {
		matches, _ := path.Match(q.Target.String(), target)
		isNamed := shown[target] != "" || target == q.Target.String() || q.Target.IsPattern() && matches
		return isNamed && slices.ContainsFunc(q.Directions, func(d policy.Direction) bool { return d.String() == direction })
	}
	query := usage.Query{Span: q.Span, From: q.From, To: q.To, Includes: includes, Rule: q.Rule, Subscriber: q.Subscriber, AllSubscribers: q.AllSubscribers}
	return l.store.Usage().History(query, func(periods []Period) error {
		for i := range periods {
			periods[i].Target = cmp.Or(shown[periods[i].Target], periods[i].Target)
		}
		return visit(periods)
	})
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
