package api

import (
	"net/netip"
	"os"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func _(v maps.Config) {
	var _ *policy.Plan = &v.Plan
	var _ *[]maps.RuleConfig = &v.Rules
	var _ *uint32 = &v.Serial
	var _ *uint32 = &v.MaxFlows
	var _ *bool = &v.NoEthernet
	var _ *bool = &v.Exact
	var _ func() (maps.Leaves, []maps.Leaves) = valueOf(v).Leaves
	var _ func() string = valueOf(v).Shape
}

func _(v maps.Count) {
	var _ *uint64 = &v.Packets
	var _ *uint64 = &v.Bytes
	_ = map[maps.Count]bool{v: true}
	var _ func(maps.Count) maps.Count = valueOf(v).Plus
}

func _(v maps.Counters) {
	var _ *maps.Count = &v.Passed
	var _ *maps.Count = &v.Delayed
	var _ *maps.Count = &v.Dropped
	var _ *maps.Count = &v.WouldDrop
	var _ *maps.Count = &v.WouldDelay
	var _ *uint64 = &v.Marked
	_ = map[maps.Counters]bool{v: true}
	var _ func(maps.Counters) maps.Counters = valueOf(v).Plus
}

func _(v maps.Flow) {
	var _ *maps.FlowKey = &v.FlowKey
	var _ *netip.Addr = &v.Src
	var _ *netip.Addr = &v.Dst
	var _ *uint16 = &v.Sport
	var _ *uint16 = &v.Dport
	var _ *uint16 = &v.EtherType
	var _ *policy.Proto = &v.Proto
	var _ *bool = &v.HasPorts
	var _ *maps.Counters = &v.Counters
	var _ *maps.Count = &v.Passed
	var _ *maps.Count = &v.Delayed
	var _ *maps.Count = &v.Dropped
	var _ *maps.Count = &v.WouldDrop
	var _ *maps.Count = &v.WouldDelay
	var _ *uint64 = &v.Marked
	var _ *string = &v.Rule
	var _ *maps.Level = &v.LimitedBy
	var _ *time.Duration = &v.LimitedAt
	var _ *time.Duration = &v.SeenAt
	var _ *time.Duration = &v.DepartsAt
	_ = map[maps.Flow]bool{v: true}
	var _ func(maps.Counters) maps.Counters = valueOf(v).Plus
	var _ func() string = valueOf(v).Protocol
}

func _(v maps.FlowKey) {
	var _ *netip.Addr = &v.Src
	var _ *netip.Addr = &v.Dst
	var _ *uint16 = &v.Sport
	var _ *uint16 = &v.Dport
	var _ *uint16 = &v.EtherType
	var _ *policy.Proto = &v.Proto
	var _ *bool = &v.HasPorts
	_ = map[maps.FlowKey]bool{v: true}
	var _ func() string = valueOf(v).Protocol
}

func _(v maps.Leaves) {
	var _ *policy.PlannedBucket = &v.Bucket
	var _ *uint32 = &v.Parent
	var _ *uint32 = &v.Sparse
	var _ *uint32 = &v.Bulk
	var _ *uint32 = &v.Lanes
	_ = map[maps.Leaves]bool{v: true}
}

func _(v maps.Level) {
	_ = (*string)(&v)
	_ = map[maps.Level]bool{v: true}
}

func _(v maps.Packet) {
	var _ *time.Duration = &v.Time
	var _ *[]byte = &v.Frame
	var _ *uint32 = &v.Length
	var _ *uint32 = &v.Mark
	var _ *uint32 = &v.SegmentSize
	var _ *uint32 = &v.Segments
}

func _(v maps.RuleConfig) {
	var _ *uint32 = &v.Slot
	var _ *uint32 = &v.Since
	var _ **os.File = &v.Cgroup
	var _ *uint64 = &v.CgroupID
	_ = map[maps.RuleConfig]bool{v: true}
}

func _(v maps.Set) {
	var _ func([]maps.Flow, maps.Config) ([]maps.Flow, error) = v.AppendFlows
	var _ func() error = v.Close
	var _ func(maps.Config) ([]maps.Flow, error) = v.Flows
	var _ func(string) error = v.Pin
	var _ func() (uint32, error) = v.PolicyID
	var _ func(maps.Config) error = v.Publish
	var _ func(uint32) (maps.Tally, error) = v.Rule
	var _ func() (uint32, uint32, error) = v.TableUse
	var _ func() (maps.Tally, error) = v.Total
}

func _(v maps.Simulator) {
	var _ **maps.Set = &v.Set
	_ = map[maps.Simulator]bool{v: true}
	var _ func([]maps.Flow, maps.Config) ([]maps.Flow, error) = valueOf(v).AppendFlows
	var _ func(maps.Config) ([]maps.Flow, error) = valueOf(v).Flows
	var _ func(string) error = valueOf(v).Pin
	var _ func() (uint32, error) = valueOf(v).PolicyID
	var _ func(maps.Config) error = valueOf(v).Publish
	var _ func(uint32) (maps.Tally, error) = valueOf(v).Rule
	var _ func() (uint32, uint32, error) = valueOf(v).TableUse
	var _ func() (maps.Tally, error) = valueOf(v).Total
	var _ func() error = v.Close
	var _ func(maps.Packet) (maps.Verdict, error) = v.Offer
}

func _(v maps.Tally) {
	var _ *maps.Counters = &v.Counters
	var _ *maps.Count = &v.Passed
	var _ *maps.Count = &v.Delayed
	var _ *maps.Count = &v.Dropped
	var _ *maps.Count = &v.WouldDrop
	var _ *maps.Count = &v.WouldDelay
	var _ *uint64 = &v.Marked
	var _ *time.Duration = &v.Debt
	var _ *uint64 = &v.FlowsCreated
	_ = map[maps.Tally]bool{v: true}
	var _ func(maps.Counters) maps.Counters = valueOf(v).Plus
}

func _(v maps.Verdict) {
	var _ *bool = &v.Dropped
	var _ *time.Duration = &v.Delay
	_ = map[maps.Verdict]bool{v: true}
}

const _ = maps.Layout
const _ maps.Level = maps.LevelFlow
const _ maps.Level = maps.LevelRule
const _ maps.Level = maps.LevelTarget

var _ func(maps.Config, *maps.Set) (*maps.Set, *ebpf.Program, error) = maps.Load

const _ = maps.MaxSlot

var _ func(maps.Config, *maps.Set) (*maps.Simulator, error) = maps.NewSimulator
var _ func() time.Duration = maps.Now
var _ func(string) (*maps.Set, error) = maps.Open

const _ = maps.QdiscHandle
