package subscriber_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/policy"
)

func readSites(t *testing.T, text string) ([]subscriber.Site, []string, error) {
	path := filepath.Join(t.TempDir(), "sites")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return subscriber.ReadSites(path)
}

func TestBothFormatsOfSitesGiveTheSame(t *testing.T) {
	want := []subscriber.Site{
		{Name: "Mill Road, north", Down: policy.Rate{PerSecond: 20e6}, Up: policy.Rate{PerSecond: 2.5e6}},
		{Name: "east", Parent: "Mill Road, north"},
	}
	for _, text := range []string{
		"name,parent,down,up\neast,\"Mill Road, north\",,none\n\"Mill Road, north\",,20mbit,2.5mbit",
		"\ufeffSites\r\n\r\nUp;Down;Name;Parent;Note\r\n2.5 Mbit/s;20Mbps;Mill Road, north;;x\r\n;;;;\r\n;; east ;Mill Road, north;\r\n",
		`{"Mill Road, north": {"children": {"east": {"virtual": true, "downloadBandwidthMbps": 1, "children": null}},
			"downloadBandwidthMbps": 20.0, "uploadBandwidthMbps": "2.5", "type": "Site", "id": {"a": [1]}}}`,
	} {
		sites, warnings, err := readSites(t, text)
		require.NoError(t, err, text)
		assert.Equal(t, want, sites, text)
		assert.Empty(t, warnings, text)
	}
	_, warnings, err := readSites(t, `{"a": {"downloadMbps": 5}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"these sites have no bandwidth in a direction, and are not limited there: a"}, warnings)
}

func TestABadFileOfSitesIsRefusedWithItsLine(t *testing.T) {
	const header = "name,parent,down,up\n"
	deep := func(levels int) string {
		var text strings.Builder
		for level := range levels {
			fmt.Fprintf(&text, "{\"s%d\": {\"children\":\n", level+1)
		}
		return text.String() + "{}" + strings.Repeat("}}", levels)
	}
	var many strings.Builder
	for i := range subscriber.MaxSites + 1 {
		fmt.Fprintf(&many, "s%d,,,\n", i)
	}
	for text, want := range map[string]string{
		header + "a,b,,\nb,c,,\nc,a,,":             ":2: the parents make a cycle, a in b in c in a",
		header + "x,a,,\na,a,,":                    ":3: the parents make a cycle, a in a",
		header + "a,,,\nb,tower,,":                 ":3: site b has the parent tower, which is not in the file",
		header + "a,,,\n\na,,,":                    ":4: site a is on line 2 too",
		header + "a,,100,":                         ":2: down 100 has no unit",
		header + "a,,100pps,":                      ":2: down 100pps counts packets",
		header + "Mill Road, north,,1mbit,1gbit":   ":2: the row has more cells than the header",
		header + many.String():                     ":10002: there are more than 10,000 sites",
		"name,parent,download,up\na,,1mbit,":       ":1: the header needs the column down",
		"":                                         "start with the line name,parent,down,up",
		deep(7):                                    ":7: there are more than 6 levels, s7 in s6 in s5 in s4 in s3 in s2 in s1",
		deep(100_000):                              ":7: there are more than 6 levels",
		deep(2)[:20]:                               "the file ends before its last closing brace",
		"{\"a\": {},\n\"b\": {},\n}":               "it is not valid JSON",
		"{\"a\": {\n\"uploadBandwidthMbps\": -1}}": ":2: site a: uploadBandwidthMbps -1 is not a rate",
		`[{"name": "a"}]`:                          ":1: the sites must be in braces",
	} {
		_, _, err := readSites(t, text)
		assert.ErrorContains(t, err, want)
	}
	_, _, err := readSites(t, deep(policy.MaxLevels))
	assert.NoError(t, err)
}
