// Package flows samples the limits' flow tables, and filters, groups, sorts and prints what they hold.
package flows

import (
	"cmp"
	"time"

	"github.com/nettb/nettb/internal/kernel/process"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Row is one flow, or a group of them, as it is shown. Only Flow must be set.
type Row struct {
	*maps.Flow
	// Place is nil for a flow that passed no real target, as in a replay.
	*Place
	// Recent is what became of its traffic between the last two samples, scaled to one second.
	Recent Pace
	// Limit is the rate of the bucket that holds it back or, with none, the lowest on its way.
	Limit      policy.Rate
	QueueDelay time.Duration
	Process    *process.Process
	// Members counts the flows of a group. It is 0 for a single flow.
	Members int

	site string // of a group, which may have many subscribers
}

// SiteName is the site of a flow's subscriber, or that which a group was made by.
func (r *Row) SiteName() string { return cmp.Or(r.site, r.Site()) }

// HandedBackNote goes below counters that have some handed back.
const HandedBackNote = "What is handed back to a local TCP sender is not lost: it sends that later."

// IsHandedBack reports whether the flow has had drops that only returned a packet to its socket.
func (r *Row) IsHandedBack() bool { return r.HandedBack.Packets > 0 }

// Place is the limit that a flow passes.
type Place struct {
	Target    string
	Direction policy.Direction

	limit *loader.Status
}

// Asked returns the limit's settings.
func (p *Place) Asked() policy.Limit { return p.limit.Limit }

// IsOnHost reports whether the limit is on an interface of the caller's own namespace.
func (p *Place) IsOnHost() bool { return p.limit.Target.Kind == policy.Interface }

// Rows makes a row of each flow, most bytes first.
func Rows(flows []maps.Flow) []Row {
	rows := make([]Row, len(flows))
	for i := range flows {
		rows[i].Flow = &flows[i]
	}
	return ByBytes.First(rows, 0)
}

// Pace is traffic per second. Under a limit that only observes, Dropped is what would be dropped.
type Pace struct {
	Passed, Dropped maps.Count
	HandedBack      maps.Count // the part of Dropped that is not lost
	Offered         uint64     // packets, less those handed back, which are offered again
}

// PaceBetween works out the pace from two readings. Counters that have started again count from zero.
func PaceBetween(before, after *maps.Counters, elapsed time.Duration) Pace {
	if elapsed <= 0 {
		return Pace{}
	}
	if after.Passed.Packets < before.Passed.Packets || dropped(after).Packets < dropped(before).Packets {
		before = &maps.Counters{}
	}
	perSecond := func(from, to uint64) uint64 {
		if to <= from {
			return 0
		}
		return max(1, uint64(float64(to-from)/elapsed.Seconds()+0.5))
	}
	count := func(from, to maps.Count) maps.Count {
		return maps.Count{Packets: perSecond(from.Packets, to.Packets), Bytes: perSecond(from.Bytes, to.Bytes)}
	}
	return Pace{
		Passed: count(before.Passed, after.Passed), Dropped: count(dropped(before), dropped(after)),
		HandedBack: count(before.HandedBack, after.HandedBack), Offered: perSecond(offered(before), offered(after)),
	}
}

// In returns the passed rate in the unit of another: packets or bits a second.
func (p Pace) In(unit policy.Rate) policy.Rate {
	if unit.Packets {
		return policy.Rate{PerSecond: p.Passed.Packets, Packets: true}
	}
	return policy.Rate{PerSecond: 8 * p.Passed.Bytes}
}

// DropShare is the part of the offered packets that is lost, from 0 to 1.
func (p Pace) DropShare() float64 { return share(p.lostPackets(), p.Offered) }

func (p Pace) lostPackets() uint64 { return p.Dropped.Minus(p.HandedBack).Packets }

func (p Pace) plus(other Pace) Pace {
	return Pace{p.Passed.Plus(other.Passed), p.Dropped.Plus(other.Dropped), p.HandedBack.Plus(other.HandedBack), p.Offered + other.Offered}
}

func share(part, whole uint64) float64 { return min(1, float64(part)/float64(cmp.Or(whole, 1))) }

func dropped(c *maps.Counters) maps.Count { return c.Dropped.Plus(c.WouldDrop) }
func lost(c *maps.Counters) maps.Count    { return c.Lost().Plus(c.WouldDrop) }
func waited(c *maps.Counters) maps.Count  { return c.Delayed.Plus(c.WouldDelay) }
func offered(c *maps.Counters) uint64     { return c.Passed.Packets + c.Lost().Packets }
