package replay

import (
	"encoding/xml"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func TestTimelineCountsAPacketWhenItLeaves(t *testing.T) {
	var timeline Timeline
	one := maps.Count{Packets: 1, Bytes: 100}
	timeline.Add(Packet{Wire: one, Verdict: maps.Verdict{Delay: 3 * time.Second}})
	timeline.Add(Packet{Wire: one, At: time.Second, Verdict: maps.Verdict{Dropped: true}})
	want := make([]slot, 301)
	want[0].offered, want[100].offered, want[300].passed = one, one, one
	assert.Equal(t, 10*time.Millisecond, timeline.width)
	assert.Equal(t, want, timeline.slots)
}

func TestPlotIsWellFormedWhateverItsTitle(t *testing.T) {
	for _, limit := range []policy.Rate{{}, {PerSecond: 1e12}, {PerSecond: 1, Packets: true}} {
		text := new(Timeline).SVG("</title><script>&\x1b\xff", limit)
		var svg struct {
			Title string `xml:"title"`
		}
		require.NoError(t, xml.Unmarshal([]byte(text), &svg))
		assert.Equal(t, `</title><script>&\x1b`+"\ufffd", svg.Title)
		assert.NotRegexp(t, `NaN|Inf|%!`, text)
	}
}

func TestProgressShowsOnlyOnALongRead(t *testing.T) {
	var out strings.Builder
	progress := &Progress{Reader: strings.NewReader("0123456789"), Size: 10, Out: &out}
	_, err := io.ReadFull(progress, make([]byte, 2))
	require.NoError(t, err)
	assert.Empty(t, out.String())
	progress.due = time.Now().Add(-time.Second)
	_, err = io.ReadFull(progress, make([]byte, 2))
	require.NoError(t, err)
	assert.Equal(t, "replaying: read 4 B of 10 B (40%)\n", out.String())
}
