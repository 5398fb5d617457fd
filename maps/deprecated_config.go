package maps

import (
	"os"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// Layout is the number of the first format of the pinned maps.
//
// Deprecated: package loader opens every layout.
const Layout = 1

// MaxSlot is the highest RuleConfig.Slot.
//
// Deprecated: package loader assigns slots.
const MaxSlot = datapath.MaxSlot

// QdiscHandle is the handle of nettb's root qdisc.
//
// Deprecated: package loader manages the qdisc.
const QdiscHandle = queue.Handle

// Config is all that the maps of a limit are filled from.
//
// Deprecated: give package loader a policy.Limit.
type Config struct {
	Plan policy.Plan
	// Rules has one entry for each of Plan.Rules.
	Rules []RuleConfig
	// Serial numbers this policy. It grows with every change.
	Serial uint32
	// MaxFlows sizes the flow table. With none, flows are neither counted nor limited.
	MaxFlows uint32
	// NoEthernet is for devices whose packets start at the IP header.
	NoEthernet bool
	// Exact turns off leases of credit, which trade a little of the burst for speed.
	Exact bool
}

// RuleConfig ties a rule to the kernel.
//
// Deprecated: give package loader a policy.Limit.
type RuleConfig struct {
	// Slot, from 1 to MaxSlot, holds the rule's counters and bucket from one policy to the next.
	Slot uint32
	// Since is the Serial of the policy in which the rule got its slot.
	Since uint32
	// Cgroup is the open folder of the rule's cgroup, and CgroupID its inode. A rule that names
	// a cgroup and has none here matches nothing.
	Cgroup   *os.File
	CgroupID uint64
}

func (c Config) convert() (datapath.Config, error) {
	config := datapath.Config{Plan: c.Plan, Serial: c.Serial, MaxFlows: c.MaxFlows, NoEthernet: c.NoEthernet, Exact: c.Exact}
	for _, rule := range c.Rules {
		config.Rules = append(config.Rules, datapath.RuleConfig{Slot: rule.Slot, Since: rule.Since, Cgroup: rule.Cgroup, CgroupID: rule.CgroupID})
	}
	if err := config.Check(); err != nil {
		return datapath.Config{}, err
	}
	config.Routes = queue.Routes(config)
	return config, nil
}

// Shape identifies all that is fixed once the program is loaded. A Config with the same Shape can
// be published to a running program. It is empty for a Config that Load refuses.
func (c Config) Shape() string {
	config, err := c.convert()
	if err != nil {
		return ""
	}
	return config.Variant()
}

// Leaves are the HTB classes into which the program sends one bucket's packets.
//
// Deprecated: package loader manages the qdisc.
type Leaves struct {
	Bucket policy.PlannedBucket
	// Parent is free for the class that holds the bucket's rate.
	Parent uint32
	// Sparse takes the packets that skip the queue. It is zero if none may.
	Sparse uint32
	// Bulk is the first of Lanes classes with consecutive ids.
	Bulk, Lanes uint32
}

// Leaves returns the classes of the target's shared bucket, and of each rule's.
func (c Config) Leaves() (target Leaves, rules []Leaves) {
	config, _ := c.convert() // a Config that Load refuses has no leaves
	own, ofRules := queue.LeavesOf(config)
	for _, leaves := range ofRules {
		rules = append(rules, Leaves(leaves))
	}
	return Leaves(own), rules
}
