package display_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/cli/display"
)

func TestCleanSpellsOutWhatDoesNotPrint(t *testing.T) {
	assert.Equal(t, `é 日本 \x1b[2J\n\u009b\u202e`+"\ufffd", display.Clean("é 日本 \x1b[2J\n\u009b\u202e\x9b"))
	assert.Equal(t, "\x1b[1m\\x1bc\x1b[0m", display.Color(true).Paint(display.Bold, "\x1bc"))
}

func TestQuantitiesKeepThreeDigits(t *testing.T) {
	for want, got := range map[string]string{
		"0 bit/s": display.Rate(0), "9.99 Mbit/s": display.Rate(9_994_000), "10.0 Mbit/s": display.Rate(9_996_000),
		"1.00 Gbit/s": display.Rate(999_600_000), "999 B": display.Bytes(999), "18.4 EB": display.Bytes(math.MaxUint64),
		"12.3 ms": display.Duration(12_345 * time.Microsecond), "1m30s": display.Duration(90_400 * time.Millisecond),
		"123,456,789": display.Number(123456789), "1 rule": display.Plural(1, "rule"), "1,000 rules": display.Plural(1000, "rule"),
	} {
		assert.Equal(t, want, got)
	}
}

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	table := display.Table{Columns: []display.Column{{Title: "NAME"}, {Title: "UNUSED", Optional: true}, {Title: "N", Right: true}}}
	table.Add("日本語", "", "1")
	table.Add("a\tb", "", "100")
	table.Add("short")
	var text strings.Builder
	require.NoError(t, table.Write(&text))
	assert.Equal(t, "NAME      N\n日本語    1\na\\tb    100\nshort\n", text.String())
}

func TestWrapKeepsFlagsAndCommandsWhole(t *testing.T) {
	for text, want := range map[string]string{
		"  short":                            "  short",
		"  give it --ingress-rate or --rate": "  give it\n    --ingress-rate\n    or --rate",
		"then run `nettb set eth0`.":         "then run\n  `nettb set eth0`.",
		"to 10.0.0.0/8,fd00::/8,::1/128":     "to 10.0.0.0/8,\n  fd00::/8,::1/128",
		"日本語 日本語 日本語 日本語":                    "日本語 日本語\n  日本語 日本語",
	} {
		assert.Equal(t, want, strings.Join(display.Wrap(text, 19, 2), "\n"))
		assert.Equal(t, []string{text}, display.Wrap(text, 0, 2))
	}
}

func TestATableGivesUpTheLeastToFit(t *testing.T) {
	table := display.Table{Columns: []display.Column{{Title: "NAME"}, {Title: "BURST", Spare: true}, {Title: "MATCH"}}}
	table.Add("a", "10ms (5 kB)", "proto tcp, dport 873 (rsync)")
	table.Add("b")
	for width, want := range map[int]string{
		47: "NAME  BURST        MATCH\na     10ms (5 kB)  proto tcp, dport 873 (rsync)\nb\n",
		46: "NAME  BURST  MATCH\na     10ms   proto tcp, dport 873 (rsync)\nb\n",
		33: "NAME  BURST  MATCH\na     10ms   proto tcp,\n             dport 873 (rsync)\nb\n",
		32: "NAME  MATCH\na     proto tcp,\n      dport 873 (rsync)\nb\n",
		1:  "NAME  MATCH\na     proto tcp, dport 873 (rsync)\nb\n",
	} {
		assert.Equal(t, want, table.Text(false, width), width)
	}
}
