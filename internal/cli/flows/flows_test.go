package flows

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// numbered returns a flow that has passed as many bytes as its source port says.
func numbered(port int) maps.Flow {
	return maps.Flow{
		FlowKey:  maps.FlowKey{Src: netip.MustParseAddr("10.0.0.1"), Dst: netip.MustParseAddr("10.0.0.2"), Sport: uint16(port), Proto: 17, HasPorts: true},
		Counters: maps.Counters{Passed: maps.Count{Packets: 1, Bytes: uint64(port)}},
	}
}

func TestManyRowsArePrintedWholeAndInOrder(t *testing.T) {
	const count = 9*blockRows + 1
	var all []maps.Flow
	for i := range count {
		all = append(all, numbered(i*7919%count))
	}
	rows := Rows(all)
	var encoded, text bytes.Buffer
	require.NoError(t, WriteJSON(&encoded, rows))
	require.NoError(t, WriteTable(&text, rows))

	var decoded struct{ Flows []struct{ Sport int } }
	require.NoError(t, json.Unmarshal(encoded.Bytes(), &decoded))
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	require.Len(t, decoded.Flows, count)
	require.Len(t, lines, count+1)
	assert.Equal(t, "PROTO  SOURCE         DESTINATION   PASSED  DELAYED  DROPPED  DROP%", lines[0])
	for i, flow := range decoded.Flows {
		require.Equal(t, count-1-i, flow.Sport)
		require.Equal(t, SrcColumn.Text(&rows[i]), strings.Fields(lines[i+1])[1])
		require.Len(t, lines[i+1], len(lines[0]))
	}
}

func TestRatesFollowFlowsThatComeAndGo(t *testing.T) {
	before := &table{at: 100 * time.Second, flows: []maps.Flow{numbered(10), numbered(20), numbered(30), numbered(50)}}
	current := &table{at: 102 * time.Second, flows: []maps.Flow{numbered(20), numbered(40), numbered(30), numbered(50), numbered(60)}}
	for i := range current.flows[:4] {
		current.flows[i].SeenAt = 101 * time.Second
	}
	current.flows[0].Passed = maps.Count{Packets: 3, Bytes: 220}
	before.flows[3].Passed = maps.Count{Packets: 9, Bytes: 900} // evicted since, and made anew
	current.flows[0].LimitedBy, current.flows[1].LimitedBy, current.flows[1].LimitedAt = maps.LevelFlow, maps.LevelRule, 101*time.Second

	sampler := Sampler{SeenWithin: time.Minute, HeldWithin: time.Minute}
	rows := sampler.appendRows(nil, &loader.Status{}, before, current)
	var rates []uint64
	for _, row := range rows {
		rates = append(rates, row.Recent.Passed.Bytes)
	}
	assert.Equal(t, []uint64{100, 20, 0, 25}, rates, "the last flow has been idle for too long")
	held := Keep(slices.Clone(rows), (&Filter{Throttled: true}).Matches)
	require.Len(t, held, 1)
	assert.EqualValues(t, 40, held[0].Sport)
}

func TestTheInnermostFullBucketHoldsAFlowBack(t *testing.T) {
	bits := func(rate uint64) policy.Rate { return policy.Rate{PerSecond: rate} }
	paths := map[string]path{"": {flow: bits(800), target: bits(8000)}, "backup": {rule: bits(1600), target: bits(8000)}}
	waiting := func(rule string, bytes uint64) Row {
		return Row{Flow: &maps.Flow{Rule: rule, LimitedBy: maps.LevelTarget}, Recent: Pace{Passed: maps.Count{Bytes: bytes}, Offered: 1}}
	}
	rows := []Row{waiting("", 98), waiting("", 50), waiting("", 300), waiting("backup", 150), waiting("backup", 45)}
	blameInnermost(rows, paths)
	var levels []maps.Level
	for _, row := range rows {
		levels = append(levels, row.LimitedBy)
	}
	assert.Equal(t, []maps.Level{"flow", "target", "target", "rule", "rule"}, levels)
}

func TestFitLeavesOutTheLeastUsefulColumnsFirst(t *testing.T) {
	titles := []string{"PROTO", "SOURCE", "DESTINATION", "RATE", "DELAYED", "QUEUE", "PROCESS"}
	widths := []int{5, 47, 17, 10, 7, 6, 12}
	for line, want := range map[int][]int{
		110: widths,
		103: {5, 47, 17, 10, 0, 6, 12},
		80:  {5, 32, 17, 10, 0, 0, 12},
		63:  {0, 21, 17, 10, 0, 0, 12},
		40:  {0, 14, 14, 10, 0, 0, 0},
	} {
		assert.Equal(t, want, ByRate.Fit(titles, widths, line), line)
	}
	assert.Equal(t, []int{0, 21, 17, 10, 0, 6, 0}, ByDelay.Fit(titles, widths, 57), "what the rows are sorted by stays")
	assert.Equal(t, "[2001:db…e:ffff]:8080", Shorten("[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:8080", 21))
}
