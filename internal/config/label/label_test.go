package label

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func labelsOf(text string) map[string]string {
	labels := map[string]string{}
	for label := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(label, "=")
		labels[name] = value
	}
	return labels
}

func describe(limits map[policy.Direction]policy.Limit) (words []string) {
	for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
		limit, ok := limits[direction]
		if !ok {
			continue
		}
		words = append(words, direction.String())
		settings := limit.Settings()
		for _, rule := range limit.Rules {
			settings = append(settings, rule.Settings()...)
		}
		for _, setting := range settings {
			words = append(words, setting.Key+"="+strings.Join(setting.Values, ","))
		}
	}
	return words
}

func TestARateThatFollowsTheLineCannotLiftACeiling(t *testing.T) {
	ceiling := Limits{policy.Egress: {Buckets: policy.Buckets{Shared: policy.Bucket{Rate: policy.Rate{PerSecond: 10e6}}}}}
	limits, unmet := ceiling.Annotate(map[string]string{"nettb.rate": "1mbit..5mbit"})
	assert.Equal(t, ceiling, limits)
	require.Len(t, unmet.Faults, 1)
	assert.ErrorContains(t, unmet.Faults[0].Err, "write a fixed rate")
}

func TestLabels(t *testing.T) {
	const both = "nettb.rate=1mbit;nettb.ingress.rate=2mbit;nettb.exempt=10.0.0.0/8"
	for labels, want := range map[string]string{
		"maintainer=x;org.nettb.rate=1":                              "",
		"nettb.rate= 10 Mbit/s ;nettb.mode=police":                   "egress rate=10mbit mode=police",
		"nettb.ingress.flow-rate=1mbit;nettb.ingress.per=src":        "ingress flow-rate=1mbit per=src",
		"nettb.ingress.rate=1mbit;nettb.exempt=10.0.0.0/8, fd00::/8": "ingress rate=1mbit src=10.0.0.0/8,fd00::/8 exempt=true",
		both:                                "egress rate=1mbit dst=10.0.0.0/8 exempt=true ingress rate=2mbit src=10.0.0.0/8 exempt=true",
		both + ";nettb.ingress.exempt=none": "egress rate=1mbit dst=10.0.0.0/8 exempt=true ingress rate=2mbit",
	} {
		limits, unmet := Read(labelsOf(labels), nil)
		require.Empty(t, unmet, labels)
		assert.Equal(t, strings.ToLower(want), strings.ToLower(strings.Join(describe(limits), " ")), labels)
	}
}

func assertLimits(t *testing.T, want string, limits Limits, about string) {
	t.Helper()
	assert.Equal(t, strings.ToLower(want), strings.ToLower(strings.Join(describe(limits), " ")), about)
}

func TestABadLabelIsReportedAndTheOthersHold(t *testing.T) {
	const rate, held = "nettb.rate=1mbit;", "egress rate=1mbit"
	for _, c := range []struct{ labels, fault, want string }{
		{"nettb.rate=10mbps", "label nettb.rate 10mbps", ""},
		{"nettb.rate=10mbps;nettb.burst=1MB;nettb.flow-rate=1mbit", "label nettb.rate 10mbps", "egress flow-rate=1mbit"},
		{rate + "nettb.ingress.rate=", `label nettb.ingress.rate "" is empty`, held},
		{rate + "nettb.egress.rate=1mbit", "label nettb.egress.rate is unknown", held},
		{"NETTB.rate=1mbit", "label NETTB.rate is unknown", ""},
		{"nettb.rate =1mbit", `label "nettb.rate " is unknown`, ""},
		{"nettb.\x1b[2J=1", `label "nettb.\x1b[2J" is unknown`, ""},
		{"nettb.burst=1MB", "labels nettb.*: burst", ""},
		{"nettb.exempt=10.0.0.0/8", "no limit to exempt from", ""},
		{rate + "nettb.exempt=intranet", "label nettb.exempt intranet", held},
		{rate + "nettb.subscribers=/etc/passwd", "names a file of the host", held},
		{rate + "nettb.peak=1kbit", "peak", held},
		{rate + "nettb.weight=3;nettb.max-flows=1024", "weight", held + " max-flows=1024"},
		{rate + "nettb.quota=1GB/mnoth;nettb.quota-both=true;nettb.mode=police", "nettb.quota mnoth", held + " mode=police"},
		{rate + "nettb.flow-rate=1kbit;nettb.mode=leaky", "may not nest", held + " flow-rate=1kbit"},
		{"nettb.quota=1GB/day;nettb.quota-both=true;nettb.ingress.quota=2GB/day", "meets another quota", "egress quota=1GB/day ingress quota=2GB/day"},
	} {
		limits, unmet := Read(labelsOf(c.labels), nil)
		require.NotEmpty(t, unmet.Faults, c.labels)
		assert.ErrorContains(t, unmet.Faults[0].Err, c.fault)
		assertLimits(t, c.want, limits, c.labels)
	}
}

func TestABadAnnotationLoosensNothing(t *testing.T) {
	const (
		rates, both = "nettb.rate=5mbit;nettb.ingress.rate=6mbit", "egress rate=5mbit ingress rate=6mbit"
		quota       = "nettb.quota=1GB/day;nettb.quota-both=true"
	)
	for _, c := range []struct{ before, now, want string }{
		{"", "nettb.rate=5mbit;nettb.ingress.rate=fast", "egress rate=5mbit"},
		{rates, "nettb.rate=fast;nettb.ingress.rate=9mbit", "egress rate=5mbit ingress rate=9mbit"},
		{rates, "nettb.rate=5mbit;nettb.ingres.rate=6mbit", both},
		{rates, "nettb.rate=1mbit;nettb.brust=1MB", "egress rate=1mbit ingress rate=6mbit"},
		{rates, rates + ";nettb.observe=true;nettb.burst=big", both},
		{quota, "nettb.quota=1GB/dya;nettb.quota-both=true", "egress quota=1GB/day quota-both=true ingress quota=1GB/day quota-both=true"},
	} {
		held, _ := Limits{}.Annotate(labelsOf(c.before))
		asked, unmet := Limits{}.Annotate(labelsOf(c.now))
		require.NotEmpty(t, unmet.Faults, c.now)
		assertLimits(t, c.want, asked.NoLooserThan(held, unmet.Faults), c.now)
	}
}

func TestAnImageCanOnlyAddLimits(t *testing.T) {
	const own, want = "nettb.rate=8mbit;nettb.flow-rate=1mbit;nettb.quota=1GB/day", "egress rate=8mbit flow-rate=1mbit quota=1GB/day"
	for _, key := range append(policy.LimitKeys(), exemptKey) {
		for _, value := range []string{"true", "1h", "1gbit", "dst", "0.0.0.0/0", "count", "sliding", "leaky", "256", "none"} {
			if image := "nettb." + key + "=" + value; key != "quota-both" {
				limits, _ := Read(labelsOf(image+";"+own), labelsOf(image))
				assertLimits(t, want, limits, image)
			}
		}
	}
	for _, c := range []struct{ image, own, want, passedOver string }{
		{"nettb.rate=1mbit;nettb.ingress.quota=1GB/day", "", "egress rate=1mbit ingress quota=1GB/day", ""},
		{"nettb.rate=8mbit;nettb.observe=true", "nettb.rate=8mbit", "egress rate=8mbit", "nettb.observe"},
		{"nettb.rate=1mbit;nettb.burst=1GB", "nettb.burst=1MB", "egress rate=1mbit burst=1MB", ""},
		{"nettb.ingress.exempt=0.0.0.0/0", "nettb.ingress.rate=1mbit", "ingress rate=1mbit", "nettb.ingress.exempt"},
		{"nettb.ingress.quota=1TB/day", "nettb.quota=1GB/day;nettb.quota-both=true",
			"egress quota=1GB/day quota-both=true ingress quota=1GB/day quota-both=true", ""},
		{"nettb.quota=1TB/day;nettb.quota-both=true", "nettb.ingress.quota=1GB/day", "egress quota=1TB/day ingress quota=1GB/day", ""},
	} {
		limits, unmet := Read(labelsOf(c.image+";"+c.own), labelsOf(c.image))
		assertLimits(t, c.want, limits, c.image)
		assert.Equal(t, c.passedOver, strings.Join(unmet.PassedOver, " "), c.image)
	}
}
