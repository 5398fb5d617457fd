// Package demo shows limits at work on real traffic, in a network and a state folder of its own.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/nettb/nettb/policy"
)

const mbit = 1_000_000

// script describes a scene.
type script struct {
	name, title string
	limit       *policy.Limit
	senders     []sender
	// Rates leave out the time to settle, in which a bucket spends its burst.
	settle, length time.Duration
	// moral says what to look for.
	moral      string
	showsFlows bool
	// A chart has a bar for each slot, and chartRate half way up. With no such rate there is none.
	slot      time.Duration
	chartRate uint64
	// line, if set, makes the router a modem, and puts the limit on the sender.
	line []lineStep
}

func scripts() []script {
	const rate, flowRate = 20 * mbit, 5 * mbit
	shared := policy.Buckets{Shared: policy.Bucket{Rate: policy.Rate{PerSecond: rate}}}
	perFlow := policy.Buckets{Flow: policy.Bucket{Rate: policy.Rate{PerSecond: flowRate}}}
	tcp, flood := sender{}, sender{udpRate: 2 * rate}
	return []script{{
		name: "unlimited", title: "No limit",
		senders: []sender{tcp, flood}, length: time.Second,
	}, {
		name: "rate", title: "One rate for the whole interface", limit: &policy.Limit{Buckets: shared},
		senders: []sender{flood}, settle: time.Second, length: 2 * time.Second,
	}, {
		name: "police", title: "Police: drop the excess", limit: &policy.Limit{Buckets: shared, Mode: policy.Police},
		senders: []sender{tcp}, settle: time.Second, length: 4 * time.Second, chartRate: rate,
		moral: "A policer holds the average, but TCP stops and goes.",
	}, {
		name: "shape", title: "Shape: make the excess wait", limit: &policy.Limit{Buckets: shared, Mode: policy.Shape},
		senders: []sender{tcp}, settle: time.Second, length: 4 * time.Second, chartRate: rate,
		moral: "A shaper evens TCP out, and lets the ping skip its queue.",
	}, {
		name: "flows", title: "A rate for each flow", limit: &policy.Limit{Buckets: perFlow},
		senders: []sender{tcp, flood, {udpRate: 2 * mbit}}, settle: time.Second, length: 4 * time.Second, showsFlows: true,
		moral: "Each flow has a bucket of its own, so the flood costs the others nothing.",
	}, {
		name: "shares", title: "Divide a link", limit: &policy.Limit{Buckets: shared, Rules: []policy.Rule{
			shareOfPort("web", firstPort, policy.Share{Weight: 3}),
			shareOfPort("backup", firstPort+2, policy.Share{Priority: policy.Low, MinRate: policy.Rate{PerSecond: rate / 5}}),
		}},
		senders: []sender{tcp, flood, tcp}, settle: time.Second, length: 4 * time.Second,
		moral: "The backup has its guarantee. Web and flood split the rest 3 to 1.",
	}, lineScript()}
}

func shareOfPort(name string, port uint16, share policy.Share) policy.Rule {
	return policy.Rule{Name: name, Match: policy.Match{Dport: []policy.PortRange{{First: port, Last: port}}}, Buckets: policy.Buckets{Share: share}}
}

func (s script) needsQueue() bool {
	return s.limit != nil && (s.limit.Mode == policy.Shape || len(s.limit.Rules) > 0 || s.line != nil)
}

// Run plays the scenes and narrates them to w. It leaves nothing behind, even if ctx ends.
func Run(ctx context.Context, w io.Writer) (report Report, err error) {
	s, err := newStage()
	if errors.Is(err, os.ErrPermission) {
		return report, fmt.Errorf("%w; run as root, for example with sudo", err)
	} else if err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if report.Kernel, err = s.probe(ctx); err != nil {
		return report, err
	}
	hasModem, err := s.hasModem()
	if err != nil {
		return report, err
	}
	narrator := newNarrator(w)
	narrator.open(report.Kernel, s.network)
	for _, script := range scripts() {
		if script.needsQueue() && report.Kernel.Qdisc == policy.NoQdisc || script.line != nil && !hasModem {
			continue
		}
		if script.line != nil {
			s.limitAt(s.network.Sender)
		}
		narrator.announce(len(report.Scenes)+1, script.title, s.command(script.limit))
		scene, err := s.play(ctx, script)
		if err != nil {
			return report, err
		}
		report.Scenes = append(report.Scenes, scene)
		narrator.review(script, scene, s.target)
	}
	narrator.close()
	return report, narrator.Flush()
}
