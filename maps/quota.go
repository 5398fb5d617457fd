package maps

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// Quota is the quota of a limit's target or of one of its rules.
type Quota struct {
	policy.Quota
	// Rule is empty for the target's.
	Rule string
	// Name names what it has used.
	Name string
}

// QuotaName is the name of a count, in its parts.
type QuotaName struct {
	// Direction is egress, ingress or both, Rule is empty for the target's, and Unit is bytes or packets.
	Target, Direction, Rule, Unit string
}

// Both is the Direction of a count that both directions spend.
const Both = "both"

func (n QuotaName) String() string {
	return strings.Join([]string{n.Target, n.Direction, cmp.Or(n.Rule, "*"), n.Unit}, " ")
}

// ParseQuotaName reads from the end, as only the target may have spaces.
func ParseQuotaName(text string) (name QuotaName) {
	for _, part := range []*string{&name.Unit, &name.Rule, &name.Direction} {
		space := strings.LastIndexByte(text, ' ')
		*part, text = text[space+1:], text[:max(space, 0)]
	}
	name.Target, name.Rule = text, strings.TrimPrefix(name.Rule, "*")
	return name
}

// UsageName is whose counts a limit's quotas spend.
type UsageName struct {
	Name      string
	Direction policy.Direction
}

// Guarding keeps two programs on a packet's path from both spending a quota on it. The first prepays
// the quotas that the second has too, and the second spends only what was not prepaid.
type Guarding struct{ PrepaysRules, PrepaysTarget, PrepaysGroup, IsGuard bool }

// Quotas lists the config's quotas, the target's first.
func (c Config) Quotas() (quotas []Quota) {
	if !c.Resolved.HasQuota() {
		return nil
	}
	for _, rule := range append([]policy.ResolvedRule{{ResolvedBuckets: c.Resolved.ResolvedBuckets}}, c.Resolved.Rules...) {
		if !rule.Quota.Allowance.IsZero() {
			quotas = append(quotas, c.UsageName.quota(rule.Name, rule.Quota))
		}
	}
	return quotas
}

// quota names a count so that no setting changes the name but for the unit and quota-both.
func (o UsageName) quota(rule string, quota policy.Quota) Quota {
	const mostTargetBytes = 100
	target, unit := o.Name, "bytes"
	if len(target) > mostTargetBytes {
		target = fmt.Sprintf("%s...%x", target[:mostTargetBytes], quotaKey(target))
	}
	if quota.Allowance.Amount.Unit == policy.Packets {
		unit = "packets"
	}
	name := QuotaName{target, o.Direction.String(), rule, unit}
	if quota.Both {
		name.Direction = Both
	}
	return Quota{quota, rule, name.String()}
}

func quotaKey(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.NativeEndian.Uint64(sum[:])
}

// policyLength is the number of parameters. If a quota slows, each slot has four: see enum over.
func (c Config) policyLength() uint32 {
	for buckets := range c.Resolved.AllBuckets() {
		if buckets.Slowed.IsOn() && c.Resolved.HasQuota() {
			return c.slots() * uint32(bpf.NettbOverOVER_BLOCKS)
		}
	}
	return c.slots()
}

func (c Config) encodeQuota(rule string, buckets policy.ResolvedBuckets, slows bpf.NettbOver) bpf.NettbQuota {
	return c.UsageName.quota(rule, buckets.Quota).encode(buckets.Slowed, slows)
}

func (q Quota) encode(slowed policy.ResolvedBucket, slows bpf.NettbOver) bpf.NettbQuota {
	if q.Allowance.IsZero() {
		return bpf.NettbQuota{}
	}
	amount := q.Allowance.Amount
	quota := bpf.NettbQuota{Meter: quotaKey(q.Name), Amount: amount.Amount, PerPacket: uint32(bit(amount.Unit == policy.Packets))}
	if slowed.IsOn() {
		quota.Over = uint32(slows)
	} else if q.Holds() {
		quota.Over = uint32(bpf.NettbOverOVER_BLOCKS)
	}
	return quota
}

// withQuotas adds the quotas to the parameters of each slot, and after them the parameters for beyond a quota.
func withQuotas(config Config, usual []bpf.NettbParams) []bpf.NettbParams {
	if !config.Resolved.HasQuota() {
		return usual
	}
	const ruleSlows, targetSlows = bpf.NettbOverOVER_RULE_SLOWS, bpf.NettbOverOVER_TARGET_SLOWS
	resolved, slots := config.Resolved, config.slots()
	all := slices.Repeat(usual, int(config.policyLength()/slots))
	targetQuota := config.encodeQuota("", resolved.ResolvedBuckets, targetSlows)
	rules := append([]policy.ResolvedRule{{}}, resolved.Rules...)
	for i, assigned := range append([]RuleConfig{{}}, config.Rules...) {
		rule := rules[i]
		ruleQuota := config.encodeQuota(rule.Name, rule.ResolvedBuckets, ruleSlows)
		for at := assigned.Slot; at < uint32(len(all)) && !rule.Exempt; at += slots {
			params, over, own := &all[at], bpf.NettbOver(at/slots), rule.Shared
			params.RuleQuota, params.TargetQuota = ruleQuota, targetQuota
			if rule.Quota.Spares() {
				spare(params, config, i, over&ruleSlows != 0)
			} else if over&ruleSlows != 0 && rule.Slowed.IsOn() {
				own, params.Rule = rule.Slowed, encodeBucket(rule.Slowed)
				slowRoute(params, config.Routes, i)
			}
			if over&targetSlows != 0 && resolved.Slowed.IsOn() && !rule.Quota.Spares() {
				params.Target = encodeBucket(resolved.Slowed)
				// A packet waits in one HTB class, so it takes the slower. The program holds the other rate.
				if !own.Waits() || own.Rate.PerSecond >= resolved.Slowed.Rate.PerSecond {
					slowRoute(params, config.Routes, 0)
				}
			}
			if params.Rule != usual[assigned.Slot].Rule || params.Target != usual[assigned.Slot].Target {
				params.IsDeferred = 0 // a deferred rule pays the target later, at the usual rates
			}
			params.Rates = digestRates(params)
		}
	}
	return all
}

// spare has the target's quota slow a rule as its own would, or not at all. Index 1 is the first rule.
func spare(params *bpf.NettbParams, config Config, index int, isOver bool) {
	rule, slowsOthers := config.Resolved.Rules[index-1], config.Resolved.Slowed.IsOn()
	if params.TargetQuota.Over = 0; rule.Slowed.IsOn() || slowsOthers {
		params.TargetQuota.Over = uint32(bpf.NettbOverOVER_RULE_SLOWS)
	}
	if isOver && rule.Slowed.IsOn() {
		params.Rule = encodeBucket(rule.Slowed)
		slowRoute(params, config.Routes, index)
	}
	// The target's clock now runs at the slower rate, so the rule's own has to hold the usual one.
	if isOver && slowsOthers {
		params.Rule, params.Target = cmp.Or(params.Rule, params.Target), bpf.NettbBucket{}
	}
}

func slowRoute(params *bpf.NettbParams, routes []Route, index int) {
	if index < len(routes) && routes[index].SlowedBulk != 0 {
		params.BulkClass, params.SparseClass, params.HasLanes = routes[index].SlowedBulk, routes[index].SlowedSparse, 0
	}
}

// NeedsQuotaTable reports whether the config's program reads the calendar or a count.
func (c Config) NeedsQuotaTable() bool {
	return c.Resolved.HasQuota() || c.hasSubscribers() || c.hasGroup()
}

// withQuotaTable returns the maps over which the program loads. A limit with no quota does without the
// quota table's, which its pruned program does not name.
func (s *Set) withQuotaTable(spec *ebpf.CollectionSpec, config Config) (map[string]*ebpf.Map, error) {
	if !config.NeedsQuotaTable() {
		delete(spec.Maps, bpf.NettbMapMeters)
		delete(spec.Maps, bpf.NettbMapCalendar)
		return s.maps, nil
	}
	if config.QuotaTable == nil {
		return nil, errors.New("a quota needs a place for its usage: enforce it with package loader")
	}
	all := maps.Clone(s.maps)
	maps.Copy(all, config.QuotaTable.maps)
	return all, nil
}
