package display

import (
	"strconv"
	"time"
)

// Rate rounds a measured rate to three digits: "12.3 Mbit/s".
func Rate(bitsPerSecond float64) string {
	return scaled(bitsPerSecond, "bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s")
}

// Bytes rounds an amount to three digits, in 1000s: "1.50 MB".
func Bytes(bytes uint64) string {
	return scaled(float64(bytes), "B", "kB", "MB", "GB", "TB", "PB", "EB")
}

// Duration rounds a time under a minute to three digits, "12.3 ms", and a longer one to seconds.
func Duration(d time.Duration) string {
	switch {
	case d == 0:
		return "0 ms"
	case d >= time.Minute:
		return d.Round(time.Second).String()
	}
	return scaled(float64(d), "ns", "us", "ms", "s")
}

// Number prints a count exactly: "1,234,567".
func Number(count uint64) string {
	digits := strconv.FormatUint(count, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// scaled takes units that are each 1000 times the one before. The first has no fractions.
func scaled(value float64, units ...string) string {
	power := 0
	for ; value >= 999.5 && power < len(units)-1; power++ {
		value /= 1000
	}
	decimals := 0
	if power > 0 && value < 9.995 {
		decimals = 2
	} else if power > 0 && value < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64) + " " + units[power]
}
