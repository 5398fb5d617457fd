package e2e

import (
	"context"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestSharesShowInEveryView(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := serveRunner(t, n.RouterOut.Namespace)
	nettb.Must("apply", "-f", configFile(t, `{target: out0, rate: 2mbit, share-by: src, rules: [{name: calls, dscp: ef, priority: high, rate: 200kbit},
		{name: web, dport: 443, min-rate: 1200kbit}, {name: dns, dport: 53, rate: 100kbit}, {name: backup, dport: 873, priority: low}]}`))
	servetest.Serve(t, nettb, "--listen", metricsAddress)

	ctx, stop := context.WithCancel(t.Context())
	var floods errgroup.Group
	defer func() { stop(); assert.NoError(t, floods.Wait()) }()
	for _, port := range []uint16{443, 9} {
		floods.Go(func() error {
			_, err := lab.UDP{Rate: 2e6}.Send(ctx, n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, port))
			return err
		})
	}

	type meter struct {
		Rate    float64 `json:"rate_bits_per_second"`
		MinRate float64 `json:"min_rate_bits_per_second"`
		Delay   int64   `json:"queue_delay_ns"`
	}
	type snapshot struct {
		Targets []struct {
			Rules  []meter
			Others meter `json:"other_traffic"`
		}
	}
	for attempt := 1; ; attempt++ {
		target := labtest.JSON[snapshot](nettb, words("top --count 1 --interval 500ms")...).Targets[0]
		web, others := target.Rules[1], target.Others
		require.Equal(t, 1.2e6, web.MinRate)
		if web.Rate > 1.4e6 && others.Rate > 0.3e6 && others.Rate < 0.5e6 && web.Delay > 0 && others.Delay > 0 {
			break
		}
		require.Less(t, attempt, 30, "web should get 1.6 Mbit/s, and the others 0.4: %+v", target)
	}
	top := nettb.Must(words("top --count 1 --interval 100ms")...).Stdout
	assert.Regexp(t, `web .* ≥1.20 Mbit/s .*\n.*\n.*backup .* low .*\n.*\(other\) .* weight 1 `, top)

	status := nettb.Must("status").Stdout
	for _, line := range []string{
		`├─ calls +200kbit +0 bit/s +high +200 kbit/s `, `├─ web +- +[1-9]\S+ Mbit/s +min 1.2mbit +1.49 Mbit/s `,
		`├─ dns +100kbit +0 bit/s +as other `, `└─ all other +- +[1-9]\S+ kbit/s +weight 1 +299 kbit/s\n`, `Each src gets an equal part`,
	} {
		assert.Regexp(t, line, status)
	}
	assert.Regexp(t, `"min_rate_bits_per_second": ?1200000,\s*"weight": ?1,\s*"priority": ?"normal",\s*"share_by": ?"src"`, nettb.Must("status", "--json").Stdout)

	page := fetchFromServe(t, nettb, "/metrics")
	for _, line := range []string{
		`nettb_share_min_rate_bytes_per_second{direction="egress",rule="web",target="out0"} 150000`,
		`nettb_share_busy_rate_bytes_per_second{direction="egress",rule="calls",target="out0"} 25000`,
		`nettb_share_weight{direction="egress",priority="low",rule="backup",target="out0"} 1`,
	} {
		assert.Contains(t, page, line+"\n")
	}
}

func TestSetDividesTheRateAmongTheSharesThatItDoesNotName(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 10mbit --mode shape")...)
	nettb.Must(words("set eth0 --rule a --dport 1 --weight 2")...)
	assert.Regexp(t, `├─ a .* 5.00 Mbit/s .*\n +├─ b .* 2.50 Mbit/s .*\n +└─ all other .* 2.50 Mbit/s\n`,
		nettb.Must(words("set eth0 --rule b --dport 2 --weight 1")...).Stdout)
	assert.Regexp(t, `└─ all other .* 5.00 Mbit/s\n`, nettb.Must(words("set eth0 --rate 20mbit")...).Stdout)
}

func TestRateThatIsNeverReachedGetsAWarning(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 10mbit --flow-rate 2mbit")...)
	assert.Contains(t, nettb.Must(words("set eth0 --rule a --dport 1 --rate 20mbit")...).Stderr, "rate 20mbit is never reached, as the target's rate is 10mbit")
	assert.Contains(t, nettb.Must(words("set eth0 --rule a --rate 5mbit")...).Stderr, "the target's flow-rate 2mbit")
	assert.NotContains(t, nettb.Must(words("set eth0 --rule a --rate 1mbit")...).Stderr, "never reached")
}
