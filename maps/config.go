package maps

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const ethernetHeader = 14

// Config is all that the maps of a limit are filled from.
type Config struct {
	Resolved policy.Resolved
	// Rules holds what the kernel needs to know of each of Resolved.Rules.
	Rules []RuleConfig
	// Routes is empty, or holds the route of the packets that match no rule, and then each rule's.
	Routes []Route
	// Serial numbers this policy. It grows with every change.
	Serial uint32
	// MaxFlows sizes the flow table. With none, flows are neither counted nor limited.
	MaxFlows uint32
	// NoEthernet is for devices whose packets start at the IP header.
	NoEthernet bool
	// InsideIPsec is for a device that sees IPsec's packets only once they are decrypted.
	InsideIPsec bool
	// AtIngress is for a program on an ingress hook, where a packet has no socket yet.
	AtIngress bool
	// IsBridged is for a bridge's port. A bridge hides drops from this host's sockets.
	IsBridged bool
	// MayNAT is for an interface of a host, whose conntrack may know its packets' inside addresses.
	MayNAT bool
	// Exact turns off the fast path and its leases, which trade a little of the burst for speed.
	Exact bool
	// QuotaTable holds what the quotas of UsageName have used. Only a config that NeedsQuotaTable has to have one.
	QuotaTable *QuotaTable
	UsageName  UsageName
	// Guarding is for a sandbox's limiter and its guard, which spend the same quotas.
	Guarding Guarding
	// Subscribers is for a limit that has some.
	Subscribers SubscriberConfig
	// Parents is for a limit with sites or a group.
	Parents ParentConfig
	// Arrivals is for rules with From. Without it they match only the last interface that a packet came in by.
	Arrivals *Arrivals
	// Clock is for rules with When. Without it they go by no true time.
	Clock LocalClock

	simulates bool
}

// RuleConfig ties a rule to the kernel.
type RuleConfig struct {
	// Slot, from 1 to MaxSlot, holds the rule's counters and bucket from one policy to the next.
	Slot uint32
	// Since is the Serial of the policy in which the rule got its slot.
	Since uint32
	// Cgroup is the open folder of the rule's cgroup, and CgroupID its inode. A rule that names
	// a cgroup and has none here matches nothing.
	Cgroup   *os.File
	CgroupID uint64
	// Tags are those of the interfaces that the rule's From names. A rule with From and no tags matches nothing.
	Tags []uint32
	// Users are the numbers of the rule's users. A rule with users and no numbers matches nothing.
	Users []uint32
}

// Route is the HTB classes into which the program sends packets.
type Route struct {
	Sparse, Bulk uint32
	HasLanes     bool
	// These take their place beyond a quota that slows.
	SlowedSparse, SlowedBulk uint32
}

// MaxSlot leaves room for the rules of an old and a new policy side by side.
const MaxSlot = 2 * policy.MaxRules

// Check refuses a config whose rules lack their slots, or that asks for what its packets lack.
func (c Config) Check() error {
	if len(c.Rules) != len(c.Resolved.Rules) {
		return fmt.Errorf("the config has %d entries in Rules for %d rules: give each rule one", len(c.Rules), len(c.Resolved.Rules))
	}
	if c.NoEthernet && c.setup().HasMacs != 0 {
		return errors.New("the interface has no Ethernet header, so its packets have no MAC address: use src or dst in place of src-mac or dst-mac")
	}
	for i, rule := range c.Rules {
		if rule.Slot == 0 || rule.Slot > MaxSlot {
			return fmt.Errorf("rule %s has slot %d: give it one from 1 to %d", c.Resolved.Rules[i].Name, rule.Slot, MaxSlot)
		}
	}
	return nil
}

// Variant identifies all that is fixed once the program is loaded. A Config of the same variant can
// be published to a running program; any other needs a new one.
func (c Config) Variant() string {
	digest := sha256.New()
	setup := c.setup()
	setup.Generation = 0
	fmt.Fprintln(digest, bpf.Build(), setup, c.hasLeases(), c.goesByInside(), c.MaxFlows, c.AtIngress, c.policyLength(), c.Subscribers.TableID)
	fmt.Fprintln(digest, c.Clock, c.Parents.TableID)
	if c.Arrivals != nil {
		fmt.Fprintln(digest, c.Arrivals.ID)
	}
	for i, rule := range c.Resolved.Rules {
		// Unquoted, the one site "a b" would print as the two sites a and b do.
		fmt.Fprintf(digest, "%q %q %q", rule.Match.Matchers(), rule.Joins, rule.Parent)
		fmt.Fprintln(digest, c.Rules[i].Slot, c.Rules[i].Since, c.Rules[i].CgroupID, c.Rules[i].Tags, c.Rules[i].Users)
	}
	return hex.EncodeToString(digest.Sum(nil)[:12])
}

// slots is one more than the highest slot.
func (c Config) slots() uint32 {
	var last uint32
	for _, rule := range c.Rules {
		last = max(last, rule.Slot)
	}
	return last + 1
}

func (c Config) setup() bpf.NettbSetup {
	anyRule := func(has func(policy.ResolvedRule) bool) bool { return slices.ContainsFunc(c.Resolved.Rules, has) }
	setup := bpf.NettbSetup{
		Generation:    generationOf(c.Serial),
		JiffyNs:       jiffyNs(),
		TableEntries:  c.tableEntries(),
		Simulates:     bit(c.simulates),
		DeferredRules: uint32(len(c.deferredRules())),
		Shares:        mostShares(c.Resolved),
		Observes:      bit(c.Resolved.Observe),
		KeepsFlows:    bit(c.MaxFlows > 0),
		HasRules:      bit(len(c.Resolved.Rules) > 0),
		HasMarks:      bit(anyRule(func(r policy.ResolvedRule) bool { return r.Match.Mark.Mask != 0 })),
		HasCgroups:    bit(anyRule(func(r policy.ResolvedRule) bool { return r.Match.Cgroup != "" })),
		HasDscps:      bit(anyRule(func(r policy.ResolvedRule) bool { return len(r.Match.DSCP) > 0 })),
		HasMacs:       bit(anyRule(func(r policy.ResolvedRule) bool { return len(r.Match.SrcMAC)+len(r.Match.DstMAC) > 0 })),
		HasUsers:      bit(anyRule(func(r policy.ResolvedRule) bool { return len(r.Match.User) > 0 })),
		HasTimes:      bit(anyRule(func(r policy.ResolvedRule) bool { return len(r.Match.When) > 0 })),
		HasTags:       bit(anyRule(func(r policy.ResolvedRule) bool { return len(r.Match.From) > 0 })),
	}
	for buckets := range c.Resolved.AllBuckets() {
		setup.HasFlowBuckets |= bit(buckets.Flow.IsOn() && !hasAddresses(buckets))
		setup.HasAddresses |= bit(hasAddresses(buckets))
		setup.HasPeaks |= bit(!buckets.Shared.Peak.IsZero())
		setup.HasShareBy |= bit(!buckets.ShareBy.IsZero())
		setup.HasMacs |= bit(buckets.ShareBy.IsMAC() || hasAddresses(buckets) && buckets.Per.IsMAC())
	}
	if c.Resolved.HasQuota() {
		setup.HasQuotas, setup.Slots, setup.IsDownload = 1, c.slots(), bit(c.UsageName.Direction == policy.Ingress)
		setup.PrepaysRules, setup.PrepaysTarget, setup.IsGuard = bit(c.Guarding.PrepaysRules), bit(c.Guarding.PrepaysTarget), bit(c.Guarding.IsGuard)
	}
	c.setUpSubscribers(&setup)
	c.setUpParents(&setup)
	setup.Line.Framing = uint32(framings[c.Resolved.Line.Framing])
	setup.Line.Overhead, setup.Line.Mpu = int16(c.Resolved.Line.Bytes), uint16(c.Resolved.Line.MPU)
	setup.MeetsDecrypted = bit(c.AtIngress && !c.InsideIPsec)
	setup.HandsBack = bit(!c.AtIngress && c.MaxFlows > 0 && !c.Resolved.Observe && !c.simulates)
	if !c.NoEthernet {
		setup.LinkHeader = ethernetHeader
	}
	setup.Stamps = bit(c.Resolved.Qdisc == policy.FQ)
	if c.Resolved.UsesHTB() {
		setup.Qdisc = uint32(bpf.NettbQdiscQDISC_HTB)
	} else if c.Resolved.Qdisc == policy.FQ {
		setup.Qdisc = uint32(bpf.NettbQdiscQDISC_FQ)
	}
	return setup
}

var framings = map[policy.Framing]bpf.NettbFraming{
	policy.NoCells: bpf.NettbFramingFRAMING_PLAIN, policy.ATM: bpf.NettbFramingFRAMING_ATM, policy.PTM: bpf.NettbFramingFRAMING_PTM,
}

// generationOf fits a serial into the bits that a flow has for it. Zero marks a new flow.
func generationOf(serial uint32) uint32 {
	return serial%(1<<bpf.NettbScaleGENERATION_BITS-1) + 1
}

func hasAddresses(buckets policy.ResolvedBuckets) bool {
	return buckets.Flow.IsOn() && buckets.Per.Key != policy.PerFlow
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}
