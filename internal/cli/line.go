package cli

import (
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const ingressRateFlag = "ingress-rate"

// lineKeys describe the line itself, so beside --ingress-rate they hold for both directions.
var lineKeys = []string{"overhead", "latency", "probe"}

// withIngressRate adds the request for the download to that of the other flags. It leaves that one
// out if it has nothing of its own to set.
func withIngressRate(request loader.Request, flags *limitFlags, rate flagValues) ([]loader.Request, error) {
	switch {
	case !rate.isGiven():
		return []loader.Request{request}, nil
	case len(rate.texts) > 1:
		return nil, usagef("--%s is given twice: keep one", ingressRateFlag)
	case request.Direction == policy.Ingress:
		return nil, usagef("--%s and --ingress both name the download: leave --ingress out, or give --rate", ingressRateFlag)
	case flags.rule.isGiven():
		return nil, usagef("--%s is for the whole target: set a rule's download with --ingress and --rate", ingressRateFlag)
	}
	if err := new(policy.Limit).Set("rate", rate.texts[0]); err != nil {
		return nil, usagef("--%s %w", ingressRateFlag, err)
	}
	down, hasOwn := &limitFlags{values: map[string]*flagValues{}}, false
	for name, values := range flags.values {
		if down.values[name] = values; !slices.Contains(lineKeys, name) {
			down.values[name], hasOwn = new(flagValues), hasOwn || values.isGiven()
		}
	}
	down.values["rate"] = &rate
	edit, err := down.editor(policy.Ingress)
	download := loader.Request{Target: request.Target, Direction: policy.Ingress, Edit: edit, For: request.For}
	if !hasOwn {
		return []loader.Request{download}, err
	}
	return []loader.Request{request, download}, err
}

// lineJSON is what a status has of the line.
type lineJSON struct {
	Latency   bool           `json:"latency,omitzero"`
	RateNow   uint64         `json:"rate_now_bits_per_second,omitzero"`
	RateLeast uint64         `json:"rate_least_bits_per_second,omitzero"`
	RateMost  uint64         `json:"rate_most_bits_per_second,omitzero"`
	Probe     []string       `json:"probe,omitempty"`
	Probing   bool           `json:"probing,omitzero"`
	Delay     *time.Duration `json:"line_delay_ns,omitzero"`
}

// pathJSON is the sum of some TCP flows.
type pathJSON struct {
	RTT         int64  `json:"rtt_us,omitzero"`
	Retransmits uint64 `json:"retransmits,omitzero"`
}

func encodePath(path maps.Path) pathJSON {
	return pathJSON{path.RTT().Microseconds(), path.Retransmits}
}

func encodeLine(limit loader.Status) lineJSON {
	encoded := lineJSON{Latency: limit.Limit.MeasuresLatency(), Probing: limit.Line.IsProbing}
	if bounds := limit.Limit.Shared.Rate; bounds.Follows() {
		encoded.RateLeast, encoded.RateMost = bounds.Least, bounds.PerSecond
		if limit.Attach != "" {
			encoded.RateNow = limit.Resolved.Shared.Rate.PerSecond
		}
	}
	for _, setting := range limit.Limit.Settings() {
		if setting.Key == "probe" {
			encoded.Probe = setting.Values
		}
	}
	if limit.Line.KnowsDelay {
		encoded.Delay = &limit.Line.Delay
	}
	return encoded
}

// printLine says how the rate follows the line, and what delay the line adds.
func (a *app) printLine(limit loader.Status) {
	found := "no traffic tells its delay just now"
	switch line := limit.Line; {
	case line.At == 0 && limit.Limit.Shared.Rate.Follows():
		a.printf("  The rate is %s.", limit.Limit.Shared.Rate)
		return
	case line.At == 0:
		return
	case line.KnowsDelay && line.IsProbing:
		found = "probes find that it adds " + display.Duration(line.Delay)
	case line.KnowsDelay:
		found = "it adds " + display.Duration(line.Delay)
	case line.IsProbing:
		found = "no host answers its probes, so name one with --probe"
	}
	if bounds := limit.Limit.Shared.Rate; bounds.Follows() {
		a.printf("  The rate follows the line (%s): %s.", bounds, found)
	} else {
		a.printf("  The line is measured: %s.", found)
	}
}

// printFollowing follows the outcome of a change.
func (a *app) printFollowing(limit policy.Limit, resolved policy.Resolved) {
	if bounds := limit.Shared.Rate; bounds.Follows() {
		a.printf("  The rate is %s: it follows the line, from %s now.", bounds, resolved.Shared.Rate)
	}
}
