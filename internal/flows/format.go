package flows

import (
	"strconv"
	"time"

	"github.com/nettb/nettb/policy"
)

var (
	byteUnits   = []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}
	bitUnits    = []string{"bit", "kbit", "mbit", "gbit", "tbit", "pbit", "ebit"}
	packetUnits = []string{"pps", "kpps", "Mpps", "Gpps", "Tpps", "Ppps", "Epps"}
	timeUnits   = []string{"ns", "us", "ms", "s", "ks", "Ms", "Gs"}
)

func appendScaled(to []byte, value uint64, units []string) []byte {
	power, scaled := 0, float64(value)
	for ; scaled >= 999.5; power++ {
		scaled /= 1000
	}
	tenths := uint64(scaled*10 + 0.5)
	if tenths >= 1000 || tenths%10 == 0 {
		return append(appendCount(to, uint64(scaled+0.5)), units[power]...)
	}
	return append(append(appendCount(to, tenths/10), '.', byte('0'+tenths%10)), units[power]...)
}

func appendRate(to []byte, rate policy.Rate) []byte {
	if rate.Packets {
		return appendScaled(to, rate.PerSecond, packetUnits)
	}
	return appendScaled(to, rate.PerSecond, bitUnits)
}

// AppendDelay appends nothing for no delay.
func AppendDelay(to []byte, delay time.Duration) []byte {
	if delay <= 0 {
		return to
	}
	return appendScaled(to, uint64(delay), timeUnits)
}

// AppendShare appends a whole percentage. Only none is 0%, and only all is 100%.
func AppendShare(to []byte, share float64) []byte {
	switch {
	case share > 0 && share < 0.01:
		return append(to, "<1%"...)
	case share < 1:
		share = min(share, 0.99)
	}
	return append(appendCount(to, uint64(100*share+0.5)), '%')
}

func appendName(to []byte, name string) []byte {
	if isPlain(name) {
		return append(to, name...)
	}
	return strconv.AppendQuote(to, name)
}
