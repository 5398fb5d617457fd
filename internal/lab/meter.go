package lab

import (
	"sync"
	"time"
)

// Meter counts wire bytes by their time of arrival, to the millisecond. Wire
// bytes are whole Ethernet frames, each segment of a GSO packet with its own
// headers. A Meter may be read while traffic runs, and shared between flows.
type Meter struct {
	mu    sync.Mutex
	start time.Time
	slots []int64
	total int64
}

// NewMeter returns a meter that starts now.
func NewMeter() *Meter { return &Meter{start: time.Now()} }

func (m *Meter) slot(at time.Time) int { return max(0, int(at.Sub(m.start)/time.Millisecond)) }

// Add records wire bytes that arrived at a time.
func (m *Meter) Add(at time.Time, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	slot := m.slot(at)
	for len(m.slots) <= slot {
		m.slots = append(m.slots, 0)
	}
	m.slots[slot] += int64(bytes)
	m.total += int64(bytes)
}

// Total is all the wire bytes so far.
func (m *Meter) Total() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.total
}

// Bytes is the wire bytes that arrived between two times.
func (m *Meter) Bytes(from, to time.Time) (bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for slot, end := m.slot(from), min(m.slot(to), len(m.slots)); slot < end; slot++ {
		bytes += m.slots[slot]
	}
	return bytes
}

// Rate is the mean wire rate between two times, in bits a second.
func (m *Meter) Rate(from, to time.Time) float64 {
	return 8 * float64(m.Bytes(from, to)) / to.Sub(from).Seconds()
}

// Rates is the Rate of each whole slot of the given width between two times.
func (m *Meter) Rates(from, to time.Time, width time.Duration) (rates []float64) {
	for ; !from.Add(width).After(to); from = from.Add(width) {
		rates = append(rates, m.Rate(from, from.Add(width)))
	}
	return rates
}
