package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/servetest"
)

type topMeter struct {
	Target, Name, State string
	Rate                uint64 `json:"rate_bits_per_second"`
	Dropped             uint64 `json:"dropped_bits_per_second"`
	Limit               uint64 `json:"limit_bits_per_second"`
	Rules               []topMeter
}

func TestTopPrintsSnapshotsWithoutATerminal(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	assert.Contains(t, nettb.Must(words("top --count 1 --interval 10ms")...).Stdout, "no limit is set")
	nettb.Must(words("set eth0 --mode police --rate 10mbit")...)
	nettb.Must(words("set eth0 --rule discard --dport 9 --rate 400kbit --burst 2000")...)
	keepSending(t, n.Sender)

	servetest.Await(t, "a rule at its limit", func() bool {
		lines := strings.Split(strings.TrimSpace(nettb.Must(words("top --json --count 2 --interval 400ms")...).Stdout), "\n")
		require.Len(t, lines, 2)
		var last struct {
			Targets []topMeter
			Flows   []listedFlow
		}
		require.NoError(t, json.Unmarshal([]byte(lines[1]), &last))
		require.Len(t, last.Targets, 1)
		require.Len(t, last.Targets[0].Rules, 1)
		rule := last.Targets[0].Rules[0]
		require.Equal(t, []uint64{10e6, 400e3}, []uint64{last.Targets[0].Limit, rule.Limit})
		return rule.Rate > 300e3 && rule.Rate < 500e3 && rule.Dropped > 0 && len(last.Flows) == 1 && last.Flows[0].LimitedBy == "rule"
	})
	text := nettb.Must(words("top eth0 --count 2 --interval 100ms")...).Stdout
	assertPrintable(t, text)
	assert.Equal(t, 2, strings.Count(text, "10.0.1.1:4000"), text)
	assert.Regexp(t, `eth0 +egress +discard +enforced .* 400 kbit/s `, text)
}
