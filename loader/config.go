package loader

import (
	"errors"
	"slices"

	"github.com/nettb/nettb/internal/cgroup"
	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// defaultFlows sizes the flow table. A host has few interfaces, but may have hundreds of
// sandboxes. Theirs is small, unless it holds buckets: an evicted flow gets a new burst.
func (r *revision) defaultFlows(plan policy.Plan) uint32 {
	const interfaceFlows, limitedSandboxFlows, sandboxFlows = 16384, 4096, 512
	if r.Sandbox.ID == "" {
		return interfaceFlows
	}
	for buckets := range plan.AllBuckets() {
		if buckets.Flow.IsOn() {
			return limitedSandboxFlows
		}
	}
	return sandboxFlows
}

// config returns what the revision's maps are filled from, but for the cgroups' folders.
func (r *revision) config() (datapath.Config, error) {
	plan, err := r.Limit.Plan(r.Site)
	config := datapath.Config{Plan: plan, Serial: r.Serial, MaxFlows: r.Limit.MaxFlows, NoEthernet: r.NoEthernet}
	config.AtIngress = len(r.Points) > 0 && r.Points[0].Side == policy.Ingress
	if config.MaxFlows == 0 {
		config.MaxFlows = r.defaultFlows(plan)
	}
	for _, slot := range r.Slots {
		config.Rules = append(config.Rules, datapath.RuleConfig{Slot: slot.Number, Since: slot.Since, CgroupID: slot.CgroupID})
	}
	if err == nil {
		config.Routes = queue.Routes(config)
	}
	return config, err
}

// assignSlots lets each rule keep the slot of its name, and gives a new one a slot that the
// previous revision does not use, as its program still runs.
func (r *revision) assignSlots(previous *revision) error {
	kept, taken := map[string]slot{}, map[uint32]bool{0: true}
	if previous != nil {
		for i, old := range previous.Slots {
			kept[previous.Limit.Rules[i].Name], taken[old.Number] = old, true
		}
	}
	free := uint32(0)
	r.Slots = nil
	for _, rule := range r.Limit.Rules {
		assigned, isKept := kept[rule.Name]
		if !isKept {
			for taken[free] {
				free++
			}
			assigned, taken[free] = slot{Number: free, Since: r.Serial}, true
		}
		assigned.CgroupID = 0
		if rule.Cgroup != "" {
			var err error
			if assigned.CgroupID, err = cgroup.ID(rule.Cgroup); err != nil {
				return err
			}
		}
		r.Slots = append(r.Slots, assigned)
	}
	return nil
}

// openCgroups adds the cgroups' folders to config. Close them with the function that it returns.
func openCgroups(config datapath.Config) (closeAll func(), err error) {
	for i, rule := range config.Plan.Rules {
		if rule.Match.Cgroup != "" {
			folder, _, openErr := cgroup.Open(rule.Match.Cgroup)
			config.Rules[i].Cgroup, err = folder, errors.Join(err, openErr)
		}
	}
	return func() {
		for _, rule := range config.Rules {
			if rule.Cgroup != nil {
				_ = rule.Cgroup.Close()
			}
		}
	}, err
}

// guardConfig derives the policer for a sandbox's outer end, if the limit has a rate to guard.
func (r *revision) guardConfig(main datapath.Config) (datapath.Config, bool) {
	plan := main.Plan
	if len(r.GuardPoints) == 0 || plan.Observe || !plan.Shared.IsOn() {
		return datapath.Config{}, false
	}
	guard := datapath.Config{Serial: main.Serial}
	guard.Plan.Line = plan.Line
	guard.Plan.Shared = policy.PlannedBucket{Rate: plan.Shared.Rate, Mode: policy.Police, Burst: guardBurst(plan)}
	// Of the rules, the guard needs only those that decide an exemption, and sees only headers.
	needed := 0
	for i, rule := range plan.Rules {
		if isDecidedByHeaders(rule) {
			guard.Plan.Rules = append(guard.Plan.Rules, policy.PlannedRule{Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt})
			guard.Rules = append(guard.Rules, main.Rules[i])
			if rule.Exempt {
				needed = len(guard.Rules)
			}
		}
	}
	guard.Plan.Rules, guard.Rules = guard.Plan.Rules[:needed], slices.Clone(guard.Rules[:needed])
	return guard, true
}

func isDecidedByHeaders(rule policy.PlannedRule) bool {
	return rule.Match.Mark.IsZero() && rule.Match.Cgroup == ""
}

// guardBurst covers all that an honest sandbox can send ahead of its rate: its burst, the longest
// wait, behind which packets may leave together, and offloaded packets from two CPUs at once.
func guardBurst(plan policy.Plan) policy.Size {
	const offloadedBytes, offloadedPackets = 2 * (72 << 10), 2 * 64
	rate := plan.Shared.Rate
	wait := policy.Size{Unit: policy.Nanoseconds}
	for buckets := range plan.AllBuckets() {
		wait.Amount = max(wait.Amount, uint64(buckets.Shared.LongestWait()), uint64(buckets.Flow.LongestWait()))
	}
	tokens := plan.Shared.Burst.Tokens(rate) + wait.Tokens(rate)
	if rate.Packets {
		return policy.Size{Amount: tokens + offloadedPackets, Unit: policy.Packets}
	}
	return policy.Size{Amount: tokens + offloadedBytes, Unit: policy.Bytes}
}
