package maps

import (
	"math/bits"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// These convert between a QuotaCount, whose times are all the wall clock's, and bpf/window.h.

func encodeWindow(window Window) bpf.NettbWindow {
	raw := bpf.NettbWindow{StepNs: uint64(window.Step()), Resets: window.Resets()}
	if window.IsSliding {
		raw.Kind = bpf.NettbWindowKindWINDOW_SLIDING
	} else if window.Calendar != "" {
		raw.Kind = bpf.NettbWindowKindWINDOW_CALENDAR
	}
	return raw
}

func decodeWindow(raw bpf.NettbWindow, length time.Duration) Window {
	switch {
	case raw.Kind != bpf.NettbWindowKindWINDOW_CALENDAR:
		return Window{IsSliding: raw.Kind == bpf.NettbWindowKindWINDOW_SLIDING, Length: length}
	case time.Duration(raw.StepNs) > policy.Year.Length():
		return Window{Calendar: policy.Year}
	case raw.Resets == 0:
		return Window{Calendar: policy.Day}
	case raw.Resets == 1:
		return Window{Calendar: policy.Week}
	default:
		return Window{Calendar: policy.Month, ResetDay: uint8(bits.TrailingZeros32(raw.Resets))}
	}
}

// encodeUsage returns a ring that only a sliding window needs.
func encodeUsage(count QuotaCount, now Moment) (raw bpf.NettbUsage, ring bpf.NettbRing) {
	raw = bpf.NettbUsage{EndsNs: count.Ends.UnixNano(), LeftNs: UnixNano(count.Left), Base: count.LeftUsed, Total: count.LeftUsed}
	if count.Window.Calendar == "" {
		raw.EndsNs = int64(now.SinceBoot + count.Ends.Sub(now.Wall))
	}
	for i, spent := range count.Spent {
		ring.Newest, ring.Totals[i] = uint64(i), raw.Total
		raw.Total += spent
	}
	return raw, ring
}

// decodeUsage reads the ring only for a sliding window.
func decodeUsage(window Window, raw bpf.NettbUsage, ring *bpf.NettbRing, now Moment) QuotaCount {
	count := QuotaCount{Window: window, Read: now.Wall, Ends: time.Unix(0, raw.EndsNs), Left: FromUnixNano(raw.LeftNs)}
	if window.Calendar == "" {
		count.Ends = now.Wall.Add(time.Duration(raw.EndsNs) - now.SinceBoot)
	}
	// The program may have turned the window while it was being copied, so a total can be out of order.
	from := min(raw.Base, raw.Total)
	if !count.Left.IsZero() {
		count.LeftUsed = from
	}
	for i := uint64(2); i <= WindowSteps && window.IsSliding; i++ {
		to := min(max(ring.Totals[(ring.Newest+i)%WindowSteps], from), raw.Total)
		count.Spent, from = append(count.Spent, to-from), to
	}
	count.Spent = append(count.Spent, raw.Total-from)
	return count
}

// UnixNano is t.UnixNano, but 0 for the zero time.
func UnixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// FromUnixNano is the reverse of UnixNano.
func FromUnixNano(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}
