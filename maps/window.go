package maps

import (
	"math/bits"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/policy"
)

// These convert between package usage, whose times are all the wall clock's, and bpf/window.h.

func encodeWindow(window usage.Window) bpf.NettbWindow {
	raw := bpf.NettbWindow{StepNs: uint64(window.Step()), Resets: window.Resets()}
	if window.IsSliding {
		raw.Kind = bpf.NettbWindowKindWINDOW_SLIDING
	} else if window.Calendar != "" {
		raw.Kind = bpf.NettbWindowKindWINDOW_CALENDAR
	}
	return raw
}

func decodeWindow(raw bpf.NettbWindow, length time.Duration) usage.Window {
	switch {
	case raw.Kind != bpf.NettbWindowKindWINDOW_CALENDAR:
		return usage.Window{IsSliding: raw.Kind == bpf.NettbWindowKindWINDOW_SLIDING, Length: length}
	case raw.Resets == 0:
		return usage.Window{Calendar: policy.Day}
	case raw.Resets == 1:
		return usage.Window{Calendar: policy.Week}
	default:
		return usage.Window{Calendar: policy.Month, ResetDay: uint8(bits.TrailingZeros32(raw.Resets))}
	}
}

// encodeUsage returns a ring that only a sliding window needs.
func encodeUsage(meter usage.Meter, now Moment) (raw bpf.NettbUsage, ring bpf.NettbRing) {
	raw = bpf.NettbUsage{EndsNs: meter.Ends.UnixNano(), LeftNs: usage.UnixNano(meter.Left)}
	if meter.Window.Calendar == "" {
		raw.EndsNs = int64(now.SinceBoot + meter.Ends.Sub(now.Wall))
	}
	for i, spent := range meter.Spent {
		ring.Newest, ring.Totals[i] = uint64(i), raw.Total
		raw.Total += spent
	}
	return raw, ring
}

// decodeUsage reads the ring only for a sliding window.
func decodeUsage(window usage.Window, raw bpf.NettbUsage, ring *bpf.NettbRing, now Moment) usage.Meter {
	meter := usage.Meter{Window: window, Read: now.Wall, Ends: time.Unix(0, raw.EndsNs), Left: usage.FromUnixNano(raw.LeftNs)}
	if window.Calendar == "" {
		meter.Ends = now.Wall.Add(time.Duration(raw.EndsNs) - now.SinceBoot)
	}
	// The program may have turned the window while it was being copied, so a total can be out of order.
	from := min(raw.Base, raw.Total)
	for i := uint64(2); i <= usage.Steps && window.IsSliding; i++ {
		to := min(max(ring.Totals[(ring.Newest+i)%usage.Steps], from), raw.Total)
		meter.Spent, from = append(meter.Spent, to-from), to
	}
	meter.Spent = append(meter.Spent, raw.Total-from)
	return meter
}
