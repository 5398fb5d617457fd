package cli

import (
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
	"time"
)

type statusJSON struct {
	Targets []limitJSON  `json:"targets"`
	Runs    []runJSON    `json:"runs,omitzero"`
	Drift   []changeJSON `json:"drift,omitzero"` // nil without a file
}

type limitJSON struct {
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`
	Source    loader.Origin    `json:"source,omitzero"`
	Overrides loader.Origin    `json:"overrides,omitzero"`
	File      string           `json:"file,omitzero"`
	Attach    string           `json:"attach,omitzero"`
	Qdisc     policy.Qdisc     `json:"qdisc,omitzero"`
	IFB       string           `json:"ifb,omitzero"`
	State     loader.State     `json:"state"`
	Reason    string           `json:"reason,omitzero"`
	bucketsJSON
	subscribersJSON
	lineJSON
	parentsJSON
	Overhead policy.Overhead `json:"overhead,omitzero"`
	MaxFlows uint32          `json:"max_flows,omitzero"`
	Memory   uint64          `json:"memory_bytes,omitzero"`
	Observe  bool            `json:"observe,omitzero"`
	Optional bool            `json:"optional,omitzero"`
	Until    int64           `json:"until_unix_ms,omitzero"`
	Guarded  bool            `json:"guarded,omitzero"`
	Outdated bool            `json:"outdated,omitzero"`
	Notes    []string        `json:"notes"`
	Rules    []ruleJSON      `json:"rules"`
	Usage    []quotas.Row    `json:"usage,omitempty"`
}

type ruleJSON struct {
	Name   string       `json:"name"`
	State  loader.State `json:"state"`
	Reason string       `json:"reason,omitzero"`
	Parent string       `json:"parent,omitzero"`
	policy.Match
	Exempt bool `json:"exempt,omitzero"`
	Free   bool `json:"free,omitzero"`
	phaseJSON
	bucketsJSON
}

type bucketsJSON struct {
	bucketJSON
	PeakBits    uint64 `json:"peak_bits_per_second,omitzero"`
	PeakPackets uint64 `json:"peak_packets_per_second,omitzero"`
	flowBucketJSON
	Per policy.Per `json:"per,omitzero"`
	shareJSON
}

// A size is a pointer, as 0 is a size that is set.
type bucketJSON struct {
	RateBits     uint64  `json:"rate_bits_per_second,omitzero"`
	RatePackets  uint64  `json:"rate_packets_per_second,omitzero"`
	BurstBytes   *uint64 `json:"burst_bytes,omitzero"`
	BurstPackets *uint64 `json:"burst_packets,omitzero"`
	QueueBytes   *uint64 `json:"queue_bytes,omitzero"`
	QueuePackets *uint64 `json:"queue_packets,omitzero"`
	Mode         string  `json:"mode,omitzero"`
	ModeReason   string  `json:"mode_reason,omitzero"`
}

type flowBucketJSON struct {
	RateBits     uint64  `json:"flow_rate_bits_per_second,omitzero"`
	RatePackets  uint64  `json:"flow_rate_packets_per_second,omitzero"`
	BurstBytes   *uint64 `json:"flow_burst_bytes,omitzero"`
	BurstPackets *uint64 `json:"flow_burst_packets,omitzero"`
	QueueBytes   *uint64 `json:"flow_queue_bytes,omitzero"`
	QueuePackets *uint64 `json:"flow_queue_packets,omitzero"`
	Mode         string  `json:"flow_mode,omitzero"`
	ModeReason   string  `json:"flow_mode_reason,omitzero"`
}

func (a *app) encodeStatuses(limits []loader.Status) []limitJSON {
	encoded, now := []limitJSON{}, a.localTime()
	sites := newSiteReader(a.loader())
	for i, limit := range limits {
		encoded = append(encoded, encodeStatus(limit, now))
		encoded[i].parentsJSON = encodeParents(limit, sites.of(limit))
	}
	return encoded
}

func encodeStatus(limit loader.Status, now time.Time) limitJSON {
	resolved := resolvedOf(limit)
	encoded := limitJSON{
		Target: limit.Target, Direction: limit.Direction, Source: limit.Source.Origin, File: limit.Source.File,
		Attach: limit.Attach, Qdisc: qdiscOf(resolved), IFB: limit.IFB, State: limit.State, Reason: limit.Reason,
		bucketsJSON: encodeBuckets(resolved.ResolvedBuckets), MaxFlows: limit.Limit.MaxFlows, Observe: resolved.Observe,
		Overhead: limit.Limit.Overhead, Optional: limit.Optional, Until: unixMilli(limit.Until), Guarded: limit.Guarded, Outdated: limit.Outdated,
		Notes: append([]string{}, limit.Notes...), Rules: []ruleJSON{}, Usage: quotas.Rows(limit.Usage),
	}
	if limit.Target.Kind == policy.Group { // each member has a mode and a qdisc of its own
		encoded.Qdisc, encoded.bucketJSON.Mode, encoded.bucketJSON.QueueBytes, encoded.bucketJSON.QueuePackets = policy.NoQdisc, "", nil, nil
	}
	encoded.Memory, _ = limit.Memory() // left out for a caller who may not measure it
	encoded.subscribersJSON, encoded.lineJSON = encodeSubscribers(limit), encodeLine(limit)
	if limit.Edited {
		encoded.Source, encoded.Overrides = loader.FromSet, limit.Source.Origin
	}
	for i, rule := range resolved.Rules {
		encoded.Rules = append(encoded.Rules, ruleJSON{
			Name: rule.Name, State: limit.Rules[i].State, Reason: limit.Rules[i].Reason,
			Parent: rule.Parent, Match: rule.Match, Exempt: rule.Exempt, Free: rule.Quota.Free, phaseJSON: encodePhase(rule.Match, now), bucketsJSON: encodeBuckets(rule.ResolvedBuckets),
		})
	}
	return encoded
}

func encodeBuckets(buckets policy.ResolvedBuckets) bucketsJSON {
	encoded := bucketsJSON{bucketJSON: encodeBucket(buckets.Shared), flowBucketJSON: flowBucketJSON(encodeBucket(buckets.Flow))}
	encoded.shareJSON = encodeShare(buckets)
	if peak := buckets.Shared.Peak; peak.Packets {
		encoded.PeakPackets = peak.PerSecond
	} else {
		encoded.PeakBits = peak.PerSecond
	}
	if buckets.Flow.IsOn() {
		encoded.Per = buckets.Per
	}
	return encoded
}

func encodeBucket(bucket policy.ResolvedBucket) bucketJSON {
	if !bucket.IsOn() {
		return bucketJSON{}
	}
	tokens := func(size policy.Size) *uint64 {
		if size.IsZero() {
			return nil
		}
		return new(size.Tokens(bucket.Rate))
	}
	encoded := bucketJSON{Mode: bucket.Mode.String(), ModeReason: bucket.Reason}
	if bucket.Rate.Packets {
		encoded.RatePackets, encoded.BurstPackets, encoded.QueuePackets = bucket.Rate.PerSecond, tokens(bucket.Burst), tokens(bucket.Queue)
	} else {
		encoded.RateBits, encoded.BurstBytes, encoded.QueueBytes = bucket.Rate.PerSecond, tokens(bucket.Burst), tokens(bucket.Queue)
	}
	return encoded
}
