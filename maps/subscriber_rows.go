package maps

import (
	"fmt"
	"hash/fnv"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// Placed is what the kernel knows of a subscriber, and its row.
type Placed struct {
	Row       Row
	Addresses []SubscriberAddress
	Site      string
	Down, Up  PlanRates
	Quota     policy.Quota
	// BoostBytes may pass at the Peak, if there is one.
	BoostBytes  uint64
	Peak        policy.Rate
	IsSuspended bool
}

const hasBoost = uint64(bpf.NettbPlanFlagPLAN_HAS_BOOST)

func (s *Placed) flags() uint64 {
	return uint64(bit(s.Quota.Holds() && s.Quota.Over.Rate().IsZero()))*uint64(bpf.NettbPlanFlagPLAN_QUOTA_BLOCKS) |
		uint64(bit(s.IsSuspended))*uint64(bpf.NettbPlanFlagPLAN_IS_SUSPENDED) | uint64(bit(!s.Peak.IsZero()))*hasBoost
}

// PlanRates are one direction of a plan. With no Rate, that direction is only counted.
type PlanRates struct{ Rate, MinRate policy.Rate }

// Date is a moment, and the calendar that the kernel follows.
type Date struct {
	Moment
	Calendar Calendar
}

// SubscriberCounts is what a subscriber has used.
type SubscriberCounts struct {
	Down, Up Counters
	// QuotaCount has no Window if the subscriber has never had a quota.
	QuotaCount QuotaCount
}

// CountersAt returns the counters of the packets that have the subscriber's address on a side.
func (a *SubscriberCounts) CountersAt(side policy.SubscriberSide) Counters {
	if side == policy.SubscriberSrc {
		return a.Up
	}
	return a.Down
}

// Put gives subscribers their plans and then their addresses, and only then frees those of the
// former addresses that none of them has. So an address that stays or moves is never without a plan.
// Flows notice with the next SetHead.
func (t *SubscriberTable) Put(subscribers []Placed, former []SubscriberAddress, now Date) error {
	slowedUnits := map[policy.OverQuota]uint64{}
	for _, s := range subscribers {
		row, err := t.row(s.Row)
		if err != nil {
			return err
		}
		if _, isKnown := slowedUnits[s.Quota.Over]; !isKnown {
			slowedUnits[s.Quota.Over] = unitOf(s.Quota.Over.Rate())
		}
		slowedUnit := slowedUnits[s.Quota.Over]
		if !s.Quota.IsZero() {
			setWindow(row, WindowOf(s.Quota), now)
		}
		flags := s.flags()
		if (flags|row.Flags)&hasBoost != 0 {
			if err := t.setBoost(&s); err != nil {
				return err
			}
		}
		// The program may read each of these at any moment, and the amount must not come before its window.
		atomic.StoreUint64(&row.SlowedUnit, slowedUnit)
		atomic.StoreUint64(&row.Flags, flags)
		atomic.StoreUint64(&row.QuotaBytes, s.Quota.Allowance.Amount.Amount)
		atomic.StoreUint64(&row.Site, siteDigest(policy.SiteName(s.Site)))
		atomic.StoreUint64(&row.Down.Unit, unitOf(s.Down.Rate))
		atomic.StoreUint64(&row.Down.MinUnit, unitOf(s.Down.MinRate))
		atomic.StoreUint64(&row.Up.Unit, unitOf(s.Up.Rate))
		atomic.StoreUint64(&row.Up.MinUnit, unitOf(s.Up.MinRate))
	}
	if err := t.setAddresses(subscribers); err != nil {
		return err
	}
	return t.freeAddresses(former, subscribers)
}

func siteDigest(site policy.SiteName) uint64 {
	if site == "" {
		return 0
	}
	digest := fnv.New64a()
	_, _ = digest.Write([]byte(site))
	return digest.Sum64() | 1
}

// setWindow keeps what has been used.
func setWindow(row *bpf.NettbSubscriber, window Window, now Date) {
	switch {
	case row.Window.StepNs == 0:
		setQuotaCount(row, NewQuotaCount("", window, now.Wall, now.Calendar), now)
	case row.Window != encodeWindow(window):
		setQuotaCount(row, quotaCountOf(row, now).In(window, now.Wall, now.Calendar), now)
	}
}

func quotaCountOf(row *bpf.NettbSubscriber, now Date) QuotaCount {
	if row.Window.StepNs == 0 {
		return QuotaCount{}
	}
	window := decodeWindow(row.Window, time.Duration(row.Window.StepNs))
	return decodeUsage(window, row.Usage, nil, now.Moment).At(now.Wall, now.Calendar)
}

// setQuotaCount pauses the quota, as a packet that found half of the new window would turn it.
func setQuotaCount(row *bpf.NettbSubscriber, count QuotaCount, now Date) {
	amount := atomic.SwapUint64(&row.QuotaBytes, 0)
	row.Window = encodeWindow(count.Window)
	row.Usage, _ = encodeUsage(count, now.Moment)
	atomic.StoreUint64(&row.QuotaBytes, amount)
}

// Clear empties a row for a new name.
func (t *SubscriberTable) Clear(number Row) error {
	row, err := t.row(number)
	if err == nil {
		*row = bpf.NettbSubscriber{}
	}
	return err
}

// Counts reads what a row has counted.
func (t *SubscriberTable) Counts(number Row, now Date) (SubscriberCounts, error) {
	row, err := t.row(number)
	if err != nil {
		return SubscriberCounts{}, err
	}
	return countsOf(row, now), nil
}

// CopyCounts is Counts for a pinned table. It is slower, but maps no page into the reader's memory.
func (t *SubscriberTable) CopyCounts(number Row, now Date) (_ SubscriberCounts, err error) {
	page := uint32(number) / pageRows
	if t.copied[page] == nil {
		if t.copied[page], err = ebpf.LoadPinnedMap(t.pagePin(page), nil); err != nil {
			return SubscriberCounts{}, fmt.Errorf("open a page of subscribers: %w", err)
		}
	}
	var row bpf.NettbSubscriber
	if err := t.copied[page].Lookup(new(uint32(number)%pageRows), &row); err != nil {
		return SubscriberCounts{}, fmt.Errorf("read a subscriber's counts: %w", err)
	}
	return countsOf(&row, now), nil
}

func countsOf(row *bpf.NettbSubscriber, now Date) SubscriberCounts {
	return SubscriberCounts{decodeCounters(&row.Down.Counters), decodeCounters(&row.Up.Counters), quotaCountOf(row, now)}
}

// Raise brings each of a row's counts up to those given, so that doing it twice does no harm.
func (t *SubscriberTable) Raise(number Row, to *SubscriberCounts, now Date) error {
	row, err := t.row(number)
	if err != nil {
		return err
	}
	raiseCounters(&row.Down.Counters, to.Down)
	raiseCounters(&row.Up.Counters, to.Up)
	if to.QuotaCount.Window == (Window{}) {
		return nil
	}
	if own, other := quotaCountOf(row, now), to.QuotaCount.At(now.Wall, now.Calendar); own.Window == (Window{}) {
		setQuotaCount(row, other, now)
	} else if other.Used() > own.Used() {
		setQuotaCount(row, other.In(own.Window, now.Wall, now.Calendar), now)
	}
	return nil
}

func raiseCounters(raw *bpf.NettbCounters, to Counters) {
	raise := func(counter *uint64, to uint64) {
		if now := atomic.LoadUint64(counter); to > now {
			atomic.AddUint64(counter, to-now)
		}
	}
	counts := []*bpf.NettbCount{&raw.Passed, &raw.Delayed, &raw.Dropped, &raw.WouldDrop, &raw.WouldDelay}
	for i, count := range []Count{to.Passed, to.Delayed, to.Dropped, to.WouldDrop, to.WouldDelay} {
		raise(&counts[i].Packets, count.Packets)
		raise(&counts[i].Bytes, count.Bytes)
	}
	raise(&raw.Marked, to.Marked)
}

// Enter puts a reading in place of what a row's quota has counted.
func (t *SubscriberTable) Enter(number Row, used uint64, now Date) error {
	row, err := t.row(number)
	if err == nil && row.Window.StepNs != 0 {
		setQuotaCount(row, quotaCountOf(row, now).Reading(used), now)
	}
	return err
}
