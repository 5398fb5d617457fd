package policy_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func bitRate(n uint64) policy.Rate    { return policy.Rate{PerSecond: n} }
func packetRate(n uint64) policy.Rate { return policy.Rate{PerSecond: n, Packets: true} }
func byteSize(n uint64) policy.Size   { return policy.Size{Amount: n, Unit: policy.Bytes} }
func packetSize(n uint64) policy.Size { return policy.Size{Amount: n, Unit: policy.Packets} }
func timeSize(d time.Duration) policy.Size {
	return policy.Size{Amount: uint64(d), Unit: policy.Nanoseconds}
}

// assertSpellings checks that each spelling parses to its value, which prints as the first.
func assertSpellings[T interface {
	comparable
	String() string
}](t *testing.T, parse func(string) (T, error), cases map[T][]string) {
	t.Helper()
	for want, spellings := range cases {
		assert.Equal(t, spellings[0], want.String())
		for _, text := range spellings {
			got, err := parse(text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, got, text)
		}
	}
}

// assertRefusals checks that each text is refused with a message that starts
// with the text and holds the advice.
func assertRefusals[T any](t *testing.T, parse func(string) (T, error), cases map[string][]string) {
	t.Helper()
	for advice, texts := range cases {
		for _, text := range texts {
			_, err := parse(text)
			require.ErrorContains(t, err, advice, text)
			assert.True(t, strings.HasPrefix(err.Error(), policy.Quote(text)+" "), err)
		}
	}
}

func TestRateSpellings(t *testing.T) {
	assertSpellings(t, policy.ParseRate, map[policy.Rate][]string{
		bitRate(1000):    {"1kbit", "1000bit", "125B/s", "125Bps"},
		bitRate(500_000): {"500kbit", "500Kbps", "500k", "500K", ".5mbit"},
		bitRate(800_000): {"800kbit", "800000bit", "100kB/s", "8e5bit"},
		bitRate(100e6): {
			"100mbit", "100MBIT", "100 Mbit/s", "100 Mbit/sec", "100 Mbits/sec", "100Mb/second", "100Mbps", "100Mb/s", "100M", " 100mbit\t", "100\u00a0Mbits/s", "0100mbit",
		},
		bitRate(10 << 20):     {"10.48576mbit", "10Mi", "10Mibit"},
		bitRate(104_858):      {"104.858kbit", "0.1Mi"},
		bitRate(96e6):         {"96mbit", "12MB/s", "12MBps", "12 MBytes/s", "12 MBytes/sec", "12MB/S"},
		bitRate(96 << 20):     {"100.663296mbit", "12MiB/s"},
		bitRate(1_500e6):      {"1.5gbit", "1.5Gbit", "1500mbit"},
		bitRate(4_100e6):      {"4.1gbit"}, // 4099999999 in floating point
		bitRate(32 << 30):     {"34.359738368gbit", "4GiB/s", "32Gi"},
		bitRate(40e9):         {"40gbit"},
		bitRate(400e9):        {"400gbit", "50GB/s"},
		bitRate(1e12 - 1):     {"999.999999999gbit"},
		bitRate(1e12):         {"1tbit", "1T"},
		packetRate(1):         {"1pps"},
		packetRate(200):       {"200pps", "200 PPS", "0.2kpps"},
		packetRate(50_000):    {"50kpps"},
		packetRate(1_000_000): {"1Mpps", "1mpps"},
		packetRate(1e9):       {"1000Mpps", "1Gpps"},
	})
}

func TestRateRefusals(t *testing.T) {
	assertRefusals(t, policy.ParseRate, map[string][]string{
		"is ambiguous: write 100mbit (bits) or 100MB/s (bytes)": {"100mbps", "100MBPS", "100mb/s", "100mb/sec", "100mb", "100m", "100MB", "100Mb"},
		"is ambiguous: write 30mbit (bits) or 30MB/s (bytes)":   {"30mbps"},
		"is ambiguous: write 64kbit (bits) or 64kB/s (bytes)":   {"64kbps", "64kb/s"},
		"is ambiguous: write 8000bit (bits) or 8000B/s (bytes)": {"8000bps"},
		"is ambiguous: write 1500mbit or 1.500mbit":             {"1,500mbit"},

		"has no unit: write 100bit, 100kbit, 100mbit, 100MB/s or 100pps": {"100"},

		"has a comma: write 1.5mbit": {"1,5mbit", "1,5 mbit"},
		"from 1kbit to 1tbit":        {"0", "0.0", "0bit", "999bit", "1000000000001bit", "18446744073709552616bit", "1e99tbit"},
		"from 1pps to 1000Mpps":      {"0pps", "1000000001pps"},
		"not a whole number":         {"1.5pps"},
		"is not a rate":              {"", "fast", "-1mbit", "mbit", "1..5mbit", "0x10mbit", "50ms", "1mbit\n2", "1e999999999bit"},
	})
}

func TestSizeSpellings(t *testing.T) {
	assertSpellings(t, policy.ParseSize, map[policy.Size][]string{
		byteSize(0):        {"0B", "0"},
		byteSize(10):       {"10B", "010"},
		byteSize(1500):     {"1500B", "1500", "1500b", "1.5kB", "1500 bytes"},
		byteSize(64_000):   {"64kB", "64KB", "512kbit"},
		byteSize(64 << 10): {"64KiB", "64k", "64K", "64kb", "64Ki"},
		byteSize(1e6):      {"1MB", "1e6", "8Mbit"},
		byteSize(1 << 20):  {"1MiB", "1mb", "1Mi"},
		byteSize(5 << 30):  {"5GiB", "5gb", "5g"},
		packetSize(0):      {"0p"},
		packetSize(10):     {"10p", "10 packets"},

		timeSize(0):                       {"0s", "0ms"},
		timeSize(250 * time.Microsecond):  {"250us", "250µs", "0.25ms"},
		timeSize(50 * time.Millisecond):   {"50ms", "50 msec"},
		timeSize(1500 * time.Millisecond): {"1500ms", "1.5s"},
		timeSize(time.Minute):             {"1min", "60s"},
		timeSize(31 * 24 * time.Hour):     {"31d", "744h"},
	})
}

func TestSizeRefusals(t *testing.T) {
	assertRefusals(t, policy.ParseSize, map[string][]string{
		"is ambiguous: write 10mbit (bits) or 10MB (bytes)":     {"10Mb", "10M"},
		"is ambiguous: write 1min (minutes) or 1MB (megabytes)": {"1m"},

		"has a comma: write 1.5MB": {"1,5MB"},
		"not a whole number":       {"1.5p", "1.500"},
		"is too large":             {"18446744073709551616", "9999999TiB", "999999d"},
		"is not a size":            {"", "-1", "0x10", "1MB/s", "1m30s", "big"},
	})
}

func TestSizeAtARate(t *testing.T) {
	for _, c := range []struct {
		size     policy.Size
		rate     policy.Rate
		tokens   uint64
		duration time.Duration
	}{
		{timeSize(250 * time.Millisecond), bitRate(100e6), 3_125_000, 250 * time.Millisecond},
		{timeSize(time.Second / 2), packetRate(3), 1, time.Second / 2},
		{packetSize(2), packetRate(3), 2, 666_666_667},
		{byteSize(5 << 30), bitRate(400e9), 5 << 30, 107_374_183},
		{timeSize(31 * 24 * time.Hour), bitRate(1e12), 334_800e12, 31 * 24 * time.Hour},
		{byteSize(math.MaxUint64), bitRate(1000), math.MaxUint64, math.MaxInt64},
		{timeSize(math.MaxInt64), bitRate(1e12), math.MaxUint64, math.MaxInt64},
		{byteSize(1500), policy.Rate{}, 1500, 0},
		{policy.Size{}, bitRate(1000), 0, 0},
	} {
		assert.Equal(t, c.tokens, c.size.Tokens(c.rate), "%s at %s", c.size, c.rate)
		assert.Equal(t, c.duration, c.size.Duration(c.rate), "%s at %s", c.size, c.rate)
	}
}

func TestQuoteKeepsOutsideTextOnOneShortLine(t *testing.T) {
	assert.Equal(t, "100mbit", policy.Quote("100mbit"))
	assert.Equal(t, `"a\x1b[2J\nb"`, policy.Quote("a\x1b[2J\nb"))
	assert.Equal(t, `"`+strings.Repeat("x", 80)+`"...`, policy.Quote(strings.Repeat("x", 5000)))
}
