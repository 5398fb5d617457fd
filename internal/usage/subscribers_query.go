package usage

import (
	"cmp"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// dated is a row of the subscribers' history.
type dated struct {
	starts int64
	*traffic
}

func readTraffic(s *store.Store, where string, args ...any) (all []dated, err error) {
	rows, err := store.SubscriberHistory.Select(s, where, args...)
	for _, row := range rows {
		data, err := decodeData[traffic](row.Shard)
		if err != nil {
			return nil, err
		}
		all = append(all, dated{row.Starts, data})
	}
	return all, err
}

// subscriberHistory hands over one subscriber's periods at once, and everybody's one period at a time.
func (k Keeper) subscriberHistory(q Query, visit func([]Period) error) (lost time.Time, err error) {
	zone := k.Zone()
	for from, to := q.bounds(zone); from < to; {
		var all []Period
		next := to
		err := k.UseStore(func(s *store.Store) error {
			links, err := linksOf(s, q)
			if lost = s.Lost; err == nil && q.AllSubscribers {
				next, err = firstPeriodEnd(s, q.Span, from, to)
			}
			if err == nil {
				all, err = subscriberPeriods(s, q, links, from, next, zone)
			}
			return err
		})
		if err == nil && all != nil {
			err = visit(all)
		}
		if from = next; err != nil {
			return lost, err
		}
	}
	return lost, nil
}

// firstPeriodEnd returns a key just after the first start of a period in a range, or else the range's end.
func firstPeriodEnd(s *store.Store, span Span, from, to int64) (int64, error) {
	const first = "span = ?1 AND starts = (SELECT min(starts) FROM subscriber_history WHERE span = ?1 AND starts >= ?2 AND starts < ?3)"
	row, isFound, err := store.SubscriberHistory.Find(s, first, span, from, to)
	if !isFound {
		return to, err
	}
	return row.Starts + 1, nil
}

// linksOf lists each side of a ledger once, so that targets which share one do not each get its traffic.
func linksOf(s *store.Store, q Query) (links []store.Link, err error) {
	all, err := store.SubscriberLinks.Select(s, "true ORDER BY target, direction")
	for _, link := range all {
		isListed := func(other store.Link) bool { return other.File == link.File && other.Side == link.Side }
		if link.Target = q.Label(link.Target, link.Direction); link.Target != "" && !slices.ContainsFunc(links, isListed) {
			links = append(links, link)
		}
	}
	return links, err
}

func subscriberPeriods(s *store.Store, q Query, links []store.Link, from, to int64, zone *time.Location) (all []Period, err error) {
	first, last := 0, table.Shards-1
	if !q.AllSubscribers {
		first, last = table.ShardOf(q.Subscriber), table.ShardOf(q.Subscriber)
	}
	for _, link := range links {
		for number := first; number <= last; number++ {
			found, err := readTraffic(s, "span = ? AND file = ? AND shard = ? AND starts >= ? AND starts < ?", q.Span, link.File, number, from, to)
			if err != nil {
				return nil, err
			}
			for _, one := range found {
				all = one.appendPeriods(all, link, q.Subscriber, zone)
			}
		}
	}
	return addUp(all), nil
}

// appendPeriods adds those of one subscriber, or of all if the name is empty.
func (d dated) appendPeriods(all []Period, link store.Link, only string, zone *time.Location) []Period {
	starts, isUp := Day.timeOf(d.starts, zone), link.Side == policy.SubscriberSrc.String()
	for i, name := range d.Names {
		count, up := d.at(i)
		if isUp {
			count = up
		}
		if count != (maps.Count{}) && name == cmp.Or(only, name) {
			all = append(all, Period{Series: Series{Target: link.Target, Direction: link.Direction}, Subscriber: name, Starts: starts, Count: count})
		}
	}
	return all
}
