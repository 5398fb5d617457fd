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
		limits, _, err := Read(labelsOf(labels))
		require.NoError(t, err, labels)
		assert.Equal(t, strings.ToLower(want), strings.ToLower(strings.Join(describe(limits), " ")), labels)
	}
}

func TestBadLabels(t *testing.T) {
	for labels, want := range map[string]string{
		"nettb.rate=10mbps":                      "label nettb.rate 10mbps",
		"nettb.rate=1mbit;nettb.ingress.rate=":   `label nettb.ingress.rate "" is empty`,
		"nettb.egress.rate=1mbit":                "label nettb.egress.rate is unknown",
		"NETTB.rate=1mbit":                       "label NETTB.rate is unknown",
		"nettb.rate =1mbit":                      `label "nettb.rate " is unknown`,
		"nettb.\x1b[2J=1":                        `label "nettb.\x1b[2J" is unknown`,
		"nettb.burst=1MB":                        "labels nettb.*: burst",
		"nettb.exempt=10.0.0.0/8":                "no limit to exempt from",
		"nettb.rate=1mbit;nettb.exempt=intranet": "label nettb.exempt intranet",
	} {
		limits, _, err := Read(labelsOf(labels))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, limits)
	}
}
