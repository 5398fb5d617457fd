package maps

import (
	"hash/fnv"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/policy"
)

// Placed is a subscriber and its row.
type Placed struct {
	Row Row
	*subscriber.Subscriber
}

// Date is a moment, and the calendar that the kernel follows.
type Date struct {
	Moment
	Calendar usage.Calendar
}

// Account is what a subscriber has used.
type Account struct {
	Down, Up Counters
	// Meter has no Window if the subscriber has never had a quota.
	Meter usage.Meter
}

// CountersAt returns the counters of the packets that have the subscriber's address on a side.
func (a *Account) CountersAt(side policy.SubscriberSide) Counters {
	if side == policy.SubscriberSrc {
		return a.Up
	}
	return a.Down
}

// Put gives subscribers their plans and then their addresses, and only then frees those of the
// former addresses that none of them has. So an address that stays or moves is never without a plan.
// Flows notice with the next SetHead.
func (t *SubscriberTable) Put(subscribers []Placed, former []netip.Prefix, now Date) error {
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
			setWindow(row, usage.WindowOf(s.Quota), now)
		}
		// The program may read each of these at any moment, and the amount must not come before its window.
		atomic.StoreUint64(&row.SlowedUnit, slowedUnit)
		atomic.StoreUint64(&row.Blocks, uint64(bit(s.Quota.Holds() && slowedUnit == 0)))
		atomic.StoreUint64(&row.QuotaBytes, s.Quota.Allowance.Amount.Amount)
		atomic.StoreUint64(&row.Site, siteDigest(policy.SiteName(s.Site)))
		atomic.StoreUint64(&row.Down.Unit, unitOf(s.Down.Rate))
		atomic.StoreUint64(&row.Down.MinUnit, unitOf(s.Down.MinRate))
		atomic.StoreUint64(&row.Up.Unit, unitOf(s.Up.Rate))
		atomic.StoreUint64(&row.Up.MinUnit, unitOf(s.Up.MinRate))
	}
	if err := t.setOwners(subscribers); err != nil {
		return err
	}
	return t.disown(former, subscribers)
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
func setWindow(row *bpf.NettbSubscriber, window usage.Window, now Date) {
	switch {
	case row.Window.StepNs == 0:
		setMeter(row, usage.NewMeter("", window, now.Wall, now.Calendar), now)
	case row.Window != encodeWindow(window):
		setMeter(row, meterOf(row, now).In(window, now.Wall, now.Calendar), now)
	}
}

func meterOf(row *bpf.NettbSubscriber, now Date) usage.Meter {
	if row.Window.StepNs == 0 {
		return usage.Meter{}
	}
	window := decodeWindow(row.Window, time.Duration(row.Window.StepNs))
	return decodeUsage(window, row.Usage, nil, now.Moment).At(now.Wall, now.Calendar)
}

// setMeter pauses the quota, as a packet that found half of the new window would turn it.
func setMeter(row *bpf.NettbSubscriber, meter usage.Meter, now Date) {
	amount := atomic.SwapUint64(&row.QuotaBytes, 0)
	row.Window = encodeWindow(meter.Window)
	row.Usage, _ = encodeUsage(meter, now.Moment)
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

// Account reads what a row has counted.
func (t *SubscriberTable) Account(number Row, now Date) (Account, error) {
	row, err := t.row(number)
	if err != nil {
		return Account{}, err
	}
	return Account{decodeCounters(&row.Down.Counters), decodeCounters(&row.Up.Counters), meterOf(row, now)}, nil
}

// Raise brings each of a row's counts up to an account's, so that doing it twice does no harm.
func (t *SubscriberTable) Raise(number Row, to *Account, now Date) error {
	row, err := t.row(number)
	if err != nil {
		return err
	}
	raiseCounters(&row.Down.Counters, to.Down)
	raiseCounters(&row.Up.Counters, to.Up)
	if to.Meter.Window == (usage.Window{}) {
		return nil
	}
	if own, other := meterOf(row, now), to.Meter.At(now.Wall, now.Calendar); own.Window == (usage.Window{}) {
		setMeter(row, other, now)
	} else if other.Used() > own.Used() {
		setMeter(row, other.In(own.Window, now.Wall, now.Calendar), now)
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
		setMeter(row, meterOf(row, now).Reading(used), now)
	}
	return err
}
