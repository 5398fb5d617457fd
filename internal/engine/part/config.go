package part

import (
	"cmp"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Resolve returns how a revision is enforced in its place.
func Resolve(rev *record.Revision) (policy.Resolved, error) {
	return rev.Limit.ResolveAt(rev.Queueing.Explained(), rev.Line.Scale, rev.Line.Rate)
}

// Config returns what a revision's maps are filled from, but for the cgroups' folders and the clock.
func Config(rev *record.Revision) (maps.Config, error) {
	resolved, err := Resolve(rev)
	config := maps.Config{
		Resolved: resolved, Serial: rev.Serial, MaxFlows: cmp.Or(rev.FittedFlows, rev.Limit.MaxFlows, defaultFlows(rev, resolved)),
		NoEthernet: rev.NoEthernet, InsideIPsec: rev.InsideIPsec, AtIngress: isAtIngress(rev), MayNAT: rev.Sandbox.ID == "",
		Parents: maps.ParentConfig{Direction: rev.Parents.Direction}, UsageName: usageNameOf(rev), Subscribers: maps.SubscriberConfig{Side: rev.Subscribers.Side},
	}
	for _, slot := range rev.Slots {
		config.Rules = append(config.Rules, maps.RuleConfig{Slot: slot.Number, Since: slot.Since, CgroupID: slot.CgroupID, Tags: slot.Tags, Users: slot.Users})
	}
	if IsGuarded(rev) {
		config.Guarding = prepaidFor(guardLimit(resolved))
	}
	if err == nil {
		config.Routes = queue.Routes(config)
	}
	return config, err
}

// isAtIngress reports whether the limit meets packets as they arrive. A sandbox's download is
// mostly met as it leaves the host instead.
func isAtIngress(rev *record.Revision) bool {
	return slices.ContainsFunc(rev.Hooks, func(at hook.Hook) bool { return at.Side == policy.Ingress })
}

// defaultFlows sizes the flow table. A host has few interfaces, but may have hundreds of
// sandboxes. Theirs is small, unless it holds buckets: flows that find it full share one.
func defaultFlows(rev *record.Revision, resolved policy.Resolved) uint32 {
	const interfaceFlows, limitedSandboxFlows, sandboxFlows = 16384, 4096, 512
	if rev.Sandbox.ID == "" {
		return interfaceFlows
	}
	for buckets := range resolved.AllBuckets() {
		if buckets.Flow.IsOn() {
			return limitedSandboxFlows
		}
	}
	return sandboxFlows
}

// LimitsAnything reports whether a plan has subscribers, a rate anywhere, or a quota that holds. If not, it only counts.
func LimitsAnything(resolved policy.Resolved) bool {
	for buckets := range resolved.AllBuckets() {
		if buckets.Shared.IsOn() || buckets.Flow.IsOn() || buckets.Quota.Holds() {
			return true
		}
	}
	return !resolved.Subscribers.IsZero()
}
