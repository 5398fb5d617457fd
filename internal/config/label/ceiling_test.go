package label

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnnotationsOnlyTightenACeiling(t *testing.T) {
	const (
		rate     = "nettb.rate=10mbit"
		burst    = rate + ";nettb.burst=100kB"
		flows    = "nettb.flow-rate=1mbit;nettb.per=dst"
		exempt   = rate + ";nettb.exempt=10.0.0.0/8"
		trial    = rate + ";nettb.observe=true"
		quota    = "nettb.quota=1GB/day;nettb.quota-both=true"
		bothWays = "egress quota=1GB/day quota-both=true ingress quota=1GB/day quota-both=true"
	)
	for _, c := range []struct{ ceiling, pod, want, passedOver string }{
		{"", "nettb.rate=1gbit;nettb.observe=true", "egress rate=1gbit observe=true", ""},
		{rate, "", "egress rate=10mbit", ""},
		{rate, "nettb.rate=5mbit", "egress rate=5mbit", ""},
		{rate, "nettb.flow-rate=1mbit;nettb.per=dst", "egress rate=10mbit flow-rate=1mbit per=dst", ""},
		{rate, "nettb.ingress.rate=1gbit", "egress rate=10mbit ingress rate=1gbit", ""},
		{rate, "nettb.rate=11mbit", "egress rate=10mbit", "nettb.rate"},
		{rate, "nettb.rate=none", "egress rate=10mbit", "nettb.rate"},
		{rate, "nettb.rate=9000pps", "egress rate=10mbit", "nettb.rate"},
		{rate, "nettb.observe=true;nettb.rate=5mbit", "egress rate=5mbit", "nettb.observe"},
		{rate, "nettb.exempt=0.0.0.0/0", "egress rate=10mbit", "nettb.exempt"},
		{rate, "nettb.burst=1MB;nettb.queue=2s", "egress rate=10mbit", "nettb.burst nettb.queue"},
		{rate, "nettb.mode=police;nettb.overhead=0", "egress rate=10mbit", "nettb.mode nettb.overhead"},
		{burst, "nettb.burst=50kB", "egress rate=10mbit burst=50kB", ""},
		{burst, "nettb.burst=1s", "egress rate=10mbit burst=100kB", "nettb.burst"},
		{burst, "nettb.burst=none", "egress rate=10mbit burst=100kB", "nettb.burst"},
		{flows, "nettb.rate=1gbit", "egress rate=1gbit flow-rate=1mbit per=dst", ""},
		{flows, "nettb.per=flow;nettb.max-flows=1024", "egress flow-rate=1mbit per=dst", "nettb.max-flows nettb.per"},
		{exempt, "nettb.rate=5mbit", "egress rate=5mbit dst=10.0.0.0/8 exempt=true", ""},
		{exempt, "nettb.exempt=0.0.0.0/0", "egress rate=10mbit dst=10.0.0.0/8 exempt=true", "nettb.exempt"},
		{rate, "nettb.quota=1GB/day", "egress rate=10mbit quota=1GB/day", ""},
		{quota, "nettb.quota=1MB/day", "egress quota=1MB/day quota-both=true ingress quota=1MB/day quota-both=true", ""},
		{quota, "nettb.quota=2GB/day", bothWays, "nettb.quota"},
		{quota, "nettb.quota=1GB/1h", bothWays, "nettb.quota"},
		{quota, "nettb.over-quota=count", bothWays, "nettb.over-quota"},
		{quota, "nettb.quota-both=false", bothWays, "nettb.quota-both"},
		{quota + ";nettb.ingress.rate=10mbit", "nettb.quota=1MB/day;nettb.ingress.rate=1pps;nettb.ingress.peak=2pps",
			"egress quota=1GB/day quota-both=true ingress rate=10mbit quota=1GB/day quota-both=true", "nettb.ingress.peak nettb.ingress.rate nettb.quota"},
		{"nettb.quota=1GB/day", "nettb.ingress.rate=1mbit;nettb.ingress.quota=1GB/day;nettb.ingress.quota-both=true",
			"egress quota=1GB/day ingress rate=1mbit", "nettb.ingress.quota nettb.ingress.quota-both"},
		{trial, "", "egress rate=10mbit observe=true", ""},
		{trial, "nettb.rate=20mbit", "egress rate=20mbit", ""},
	} {
		ceiling, unmet := Limits{}.Annotate(labelsOf(c.ceiling))
		require.Empty(t, unmet.Faults, c)
		limits, unmet := ceiling.Annotate(labelsOf(c.pod))
		require.Empty(t, unmet.Faults, c)
		assert.Equal(t, strings.ToLower(c.want), strings.ToLower(strings.Join(describe(limits), " ")), c)
		assert.Equal(t, c.passedOver, strings.Join(unmet.PassedOver, " "), c)
	}
}
