package main

import (
	"fmt"
	"time"
)

const (
	mbit = 1e6
	gbit = 1e9
)

// bits spells a rate for nettb and for tc.
func bits(rate float64) string { return fmt.Sprintf("%.0fbit", rate) }

func rateName(rate float64) string {
	if rate >= gbit {
		return fmt.Sprintf("%g Gbit/s", rate/gbit)
	}
	return fmt.Sprintf("%g Mbit/s", rate/mbit)
}

func pathName(forwarded bool) string {
	if forwarded {
		return "forwarded"
	}
	return "local"
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

func showShare(s sample) string { return fmt.Sprintf("%.1f%%", 100*s[0]) }

func showRange(s sample) string { return fmt.Sprintf("%.1f to %.1f%%", 100*s[0], 100*s[1]) }

func showMilliseconds(s sample) string { return fmt.Sprintf("%.1f ms", s[0]) }

func showPacketRate(s sample) string { return fmt.Sprintf("%.2f Mpps", s[0]/1e6) }
