package line

import (
	"cmp"
	"slices"
	"time"
)

const (
	trafficKept = 6 * time.Second
	// Packets that are shorter than this on average are ACKs or calls, and fill no line.
	bulkBytes = 300
)

// Count is what has crossed the line in one direction up to a time.
type Count struct {
	At             time.Duration
	Bytes, Packets float64
}

// traffic is the counts of the last few seconds.
type traffic []Count

func (t *traffic) add(c Count) {
	old := 0
	for old+1 < len(*t) && c.At-(*t)[old+1].At > trafficKept {
		old++
	}
	*t = append(slices.Delete(*t, 0, old), c)
}

// at interpolates.
func (t traffic) at(when time.Duration) Count {
	i, _ := slices.BinarySearchFunc(t, when, func(c Count, when time.Duration) int { return cmp.Compare(c.At, when) })
	if i == 0 || i == len(t) {
		return t[min(i, len(t)-1)]
	}
	before, after := t[i-1], t[i]
	part := float64(when-before.At) / float64(after.At-before.At)
	return Count{when, before.Bytes + part*(after.Bytes-before.Bytes), before.Packets + part*(after.Packets-before.Packets)}
}

func (t traffic) bits(from, to time.Duration) float64 { return 8 * (t.at(to).Bytes - t.at(from).Bytes) }

// load returns the bits a second of the last span, or 0 if its packets were small.
func (t traffic) load(span time.Duration) float64 {
	to := t[len(t)-1]
	from := t.at(to.At - span)
	if to.Bytes-from.Bytes < bulkBytes*(to.Packets-from.Packets) {
		return 0
	}
	return 8 * (to.Bytes - from.Bytes) / span.Seconds()
}
