package api

import (
	"iter"
	"net/netip"
	"time"

	"github.com/nettb/nettb/policy"
)

func _(v policy.Bucket) {
	var _ *policy.Rate = &v.Rate
	var _ *policy.Size = &v.Burst
	var _ *policy.Size = &v.Queue
	var _ *policy.Rate = &v.Peak
	_ = map[policy.Bucket]bool{v: true}
}

func _(v policy.Buckets) {
	var _ *policy.Bucket = &v.Shared
	var _ *policy.Bucket = &v.Flow
	var _ *policy.Per = &v.Per
	_ = map[policy.Buckets]bool{v: true}
}

func _(v policy.Direction) {
	_ = (*uint8)(&v)
	_ = map[policy.Direction]bool{v: true}
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.InvalidError) {
	var _ *string = &v.Rule
	var _ *string = &v.Key
	var _ *error = &v.Err
	_ = map[policy.InvalidError]bool{v: true}
	var _ func() string = v.Error
	var _ func() error = v.Unwrap
}

func _(v policy.Limit) {
	var _ *policy.Buckets = &v.Buckets
	var _ *policy.Bucket = &v.Shared
	var _ *policy.Bucket = &v.Flow
	var _ *policy.Per = &v.Per
	var _ *policy.Mode = &v.Mode
	var _ *bool = &v.Observe
	var _ *uint32 = &v.MaxFlows
	var _ *[]policy.Rule = &v.Rules
	var _ func() policy.Limit = valueOf(v).Clone
	var _ func(policy.Limit) bool = valueOf(v).Equal
	var _ func() []string = valueOf(v).Hidden
	var _ func(policy.Site) (policy.Plan, error) = valueOf(v).Plan
	var _ func() []policy.Setting = valueOf(v).Settings
	var _ func(policy.Direction) error = valueOf(v).Validate
	var _ func(string, ...string) error = v.Set
}

func _(v policy.Mark) {
	var _ *uint32 = &v.Value
	var _ *uint32 = &v.Mask
	_ = map[policy.Mark]bool{v: true}
	var _ func() bool = valueOf(v).IsZero
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.Match) {
	var _ *[]netip.Prefix = &v.Src
	var _ *[]netip.Prefix = &v.Dst
	var _ *[]policy.Proto = &v.Proto
	var _ *[]policy.PortRange = &v.Sport
	var _ *[]policy.PortRange = &v.Dport
	var _ *policy.Mark = &v.Mark
	var _ *string = &v.Cgroup
}

func _(v policy.Mode) {
	_ = (*uint8)(&v)
	_ = map[policy.Mode]bool{v: true}
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.Per) {
	var _ *policy.PerKey = &v.Key
	var _ *uint8 = &v.Bits4
	var _ *uint8 = &v.Bits6
	_ = map[policy.Per]bool{v: true}
	var _ func() bool = valueOf(v).IsZero
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.PerKey) {
	_ = (*uint8)(&v)
	_ = map[policy.PerKey]bool{v: true}
}

func _(v policy.Plan) {
	var _ *policy.PlannedBuckets = &v.PlannedBuckets
	var _ *policy.PlannedBucket = &v.Shared
	var _ *policy.PlannedBucket = &v.Flow
	var _ *policy.Per = &v.Per
	var _ *policy.Waiter = &v.Waiter
	var _ *bool = &v.Observe
	var _ *[]policy.PlannedRule = &v.Rules
	var _ func() iter.Seq[policy.PlannedBuckets] = valueOf(v).AllBuckets
	var _ func() []string = valueOf(v).Warnings
}

func _(v policy.PlannedBucket) {
	var _ *policy.Rate = &v.Rate
	var _ *policy.Rate = &v.Peak
	var _ *policy.Mode = &v.Mode
	var _ *policy.Size = &v.Burst
	var _ *policy.Size = &v.Queue
	var _ *policy.Size = &v.Share
	var _ *policy.Size = &v.LoneShare
	var _ *string = &v.Reason
	_ = map[policy.PlannedBucket]bool{v: true}
	var _ func() bool = valueOf(v).IsOn
	var _ func() time.Duration = valueOf(v).LongestWait
	var _ func() bool = valueOf(v).Waits
}

func _(v policy.PlannedBuckets) {
	var _ *policy.PlannedBucket = &v.Shared
	var _ *policy.PlannedBucket = &v.Flow
	var _ *policy.Per = &v.Per
	_ = map[policy.PlannedBuckets]bool{v: true}
}

func _(v policy.PlannedRule) {
	var _ *policy.PlannedBuckets = &v.PlannedBuckets
	var _ *policy.PlannedBucket = &v.Shared
	var _ *policy.PlannedBucket = &v.Flow
	var _ *policy.Per = &v.Per
	var _ *string = &v.Name
	var _ *policy.Match = &v.Match
	var _ *bool = &v.Exempt
}

func _(v policy.PortRange) {
	var _ *uint16 = &v.First
	var _ *uint16 = &v.Last
	_ = map[policy.PortRange]bool{v: true}
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.Proto) {
	_ = (*uint8)(&v)
	_ = map[policy.Proto]bool{v: true}
	var _ func() bool = valueOf(v).HasPorts
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.Rate) {
	var _ *uint64 = &v.PerSecond
	var _ *bool = &v.Packets
	_ = map[policy.Rate]bool{v: true}
	var _ func() bool = valueOf(v).IsZero
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.Rule) {
	var _ *string = &v.Name
	var _ *policy.Match = &v.Match
	var _ *[]netip.Prefix = &v.Src
	var _ *[]netip.Prefix = &v.Dst
	var _ *[]policy.Proto = &v.Proto
	var _ *[]policy.PortRange = &v.Sport
	var _ *[]policy.PortRange = &v.Dport
	var _ *policy.Mark = &v.Mark
	var _ *string = &v.Cgroup
	var _ *policy.Buckets = &v.Buckets
	var _ *policy.Bucket = &v.Shared
	var _ *policy.Bucket = &v.Flow
	var _ *policy.Per = &v.Per
	var _ *bool = &v.Exempt
	var _ func(policy.Rule) bool = valueOf(v).Equal
	var _ func() []policy.Setting = valueOf(v).Settings
	var _ func(string, ...string) error = v.Set
}

func _(v policy.Setting) {
	var _ *string = &v.Key
	var _ *[]string = &v.Values
}

func _(v policy.Site) {
	var _ *policy.Waiter = &v.Waiter
	var _ *string = &v.Obstacle
	var _ *string = &v.Remedy
	_ = map[policy.Site]bool{v: true}
}

func _(v policy.Size) {
	var _ *uint64 = &v.Amount
	var _ *policy.SizeUnit = &v.Unit
	_ = map[policy.Size]bool{v: true}
	var _ func(policy.Rate) time.Duration = valueOf(v).Duration
	var _ func() bool = valueOf(v).IsZero
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func(policy.Rate) uint64 = valueOf(v).Tokens
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.SizeUnit) {
	_ = (*uint8)(&v)
	_ = map[policy.SizeUnit]bool{v: true}
}

func _(v policy.Target) {
	var _ *policy.TargetKind = &v.Kind
	var _ *string = &v.Owner
	var _ *string = &v.Interface
	_ = map[policy.Target]bool{v: true}
	var _ func() bool = valueOf(v).IsPattern
	var _ func() ([]byte, error) = valueOf(v).MarshalText
	var _ func() string = valueOf(v).String
	var _ func([]byte) error = v.UnmarshalText
}

func _(v policy.TargetKind) {
	_ = (*uint8)(&v)
	_ = map[policy.TargetKind]bool{v: true}
	var _ func() string = valueOf(v).String
}

func _(v policy.Waiter) {
	_ = (*string)(&v)
	_ = map[policy.Waiter]bool{v: true}
}

const _ policy.Mode = policy.Auto
const _ policy.SizeUnit = policy.Bytes
const _ policy.TargetKind = policy.Container
const _ policy.Direction = policy.Egress
const _ policy.Waiter = policy.FQ
const _ policy.Waiter = policy.HTB
const _ policy.Direction = policy.Ingress
const _ policy.TargetKind = policy.Interface
const _ policy.Mode = policy.Leaky

var _ func() []string = policy.LimitKeys

const _ = policy.MaxPortRanges
const _ = policy.MaxPrefixes
const _ = policy.MaxRules
const _ policy.SizeUnit = policy.Nanoseconds
const _ policy.TargetKind = policy.Netns
const _ policy.Waiter = policy.NoWaiter
const _ policy.SizeUnit = policy.Packets

var _ func(string) (bool, error) = policy.ParseBool
var _ func(string) (policy.PortRange, error) = policy.ParsePortRange
var _ func(string) (netip.Prefix, error) = policy.ParsePrefix
var _ func(string) (policy.Proto, error) = policy.ParseProto
var _ func(string) (policy.Rate, error) = policy.ParseRate
var _ func(string) (policy.Size, error) = policy.ParseSize
var _ func(string) (policy.Target, error) = policy.ParseTarget

const _ policy.PerKey = policy.PerDst
const _ policy.PerKey = policy.PerFlow
const _ policy.PerKey = policy.PerSrc
const _ policy.TargetKind = policy.Pid
const _ policy.TargetKind = policy.Pod
const _ policy.Mode = policy.Police

var _ func(string) string = policy.Quote
var _ func() []string = policy.RuleKeys

const _ policy.Mode = policy.Shape
