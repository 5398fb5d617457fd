package part

import (
	"slices"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/record"
	"github.com/nettb/nettb/policy"
)

// guard polices a sandbox's upload on the host's end of its veth, where the sandbox cannot reach.
// It holds one that gets around the limiter inside to the same rate.
type guard struct{ program }

func (*guard) Plan(c *Change) error {
	if limit := c.Next.Limit; len(c.Next.Outside) > 0 && !limit.Observe && !limit.Shared.Rate.IsZero() {
		c.Next.Parts[record.GuardPart] = &record.Part{Hooks: c.Next.Outside}
	}
	return nil
}

func (g *guard) Build(c *Change) error {
	config, err := Config(c.Next)
	if err != nil || !IsGuarded(c.Next) {
		return err
	}
	return g.build(c, record.GuardPart, guardConfig(config))
}

// IsGuarded reports whether a revision has a guard.
func IsGuarded(rev *record.Revision) bool { return rev.Part(record.GuardPart) != nil }

// guardConfig keeps the target's rate and, of the rules, only those that decide an exemption.
func guardConfig(main datapath.Config) datapath.Config {
	plan := main.Plan
	guard := datapath.Config{Serial: main.Serial}
	guard.Plan.Shared = policy.PlannedBucket{Rate: plan.Shared.Rate, Mode: policy.Police, Burst: guardBurst(plan)}
	guard.Plan.Line = plan.Line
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
	guard.Plan.Rules, guard.Rules = guard.Plan.Rules[:needed], guard.Rules[:needed]
	return guard
}

// isDecidedByHeaders reports whether a rule can match outside the sandbox too.
func isDecidedByHeaders(rule policy.PlannedRule) bool {
	return rule.Match.Mark.IsZero() && rule.Match.Cgroup == "" && len(rule.Match.From)+len(rule.Match.Site) == 0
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

func (*guard) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	return examineProgram(l, "its guard", rev.Part(record.GuardPart), found)
}

func (*guard) Notes(_ *Limit, rev *record.Revision) []string {
	if len(rev.Inside) == 0 {
		return nil
	}
	inside := 0
	for _, at := range rev.Hooks {
		if at.Namespace.Cookie == rev.Inside[0].Namespace.Cookie {
			inside++
		}
	}
	const escape = "with NET_ADMIN or NET_RAW it can get around this limit"
	switch plan, _ := PlanOf(rev); {
	case inside == 0 || plan.Observe || !LimitsAnything(plan):
		return nil
	case inside > len(rev.Outside):
		return []string{"an interface has no host-side veth to guard, so " + escape}
	case !plan.Shared.IsOn():
		return []string{"only a rate for the whole target is guarded from outside, so " + escape}
	case slices.ContainsFunc(plan.Rules, func(rule policy.PlannedRule) bool { return rule.Exempt && !isDecidedByHeaders(rule) }):
		return []string{"the guard outside cannot see a mark or a cgroup, so it holds traffic exempted by one to the rate"}
	default:
		return nil
	}
}

func (*guard) Dropped(pins string, rev *record.Revision, _ *Findings) datapath.Count {
	set, err := openMaps(pins, rev.Part(record.GuardPart))
	if err != nil {
		return datapath.Count{} // Examine reports a guard that cannot be read
	}
	defer set.Close()
	total, _ := set.Total()
	return total.Dropped
}
