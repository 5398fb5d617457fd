package api

import (
	"context"
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func _(v loader.Action) {
	_ = (*string)(&v)
	_ = map[loader.Action]bool{v: true}
}

func _(v loader.ApplyOptions) {
	var _ *bool = &v.DryRun
	var _ **loader.Source = &v.Prune
	var _ *bool = &v.KeepEdits
	var _ *bool = &v.KeepGoing
	var _ *bool = &v.SkipSweep
	_ = map[loader.ApplyOptions]bool{v: true}
}

func _(v loader.Change) {
	var _ *policy.Target = &v.Target
	var _ *policy.Direction = &v.Direction
	var _ *loader.Action = &v.Action
	var _ **policy.Limit = &v.Before
	var _ **policy.Limit = &v.After
	var _ *policy.Plan = &v.Plan
	var _ *bool = &v.Pending
	var _ *[]string = &v.Warnings
	var _ *error = &v.Err
}

func _(v loader.Engine) {
	var _ loader.Engine = interface {
		Locate(ctx context.Context, nameOrID string) (loader.Sandbox, error)
	}(nil)
	_ = map[loader.Engine]bool{v: true}
	var _ func(context.Context, string) (loader.Sandbox, error) = valueOf(v).Locate
}

func _(v loader.Loader) {
	_ = map[loader.Loader]bool{v: true}
	var _ func(context.Context, loader.Pod, map[policy.Direction]policy.Limit) ([]loader.Change, error) = v.AddPod
	var _ func([]maps.Flow, loader.Status) ([]maps.Flow, error) = v.AppendFlows
	var _ func(context.Context, []loader.Request, loader.ApplyOptions) ([]loader.Change, error) = v.Apply
	var _ func(context.Context, ...loader.Status) ([]loader.Change, error) = v.Clear
	var _ func(loader.Status) ([]maps.Flow, error) = v.Flows
	var _ func(context.Context, loader.Pod) ([]loader.Status, error) = v.PodStatus
	var _ func() ([]loader.Pod, error) = v.Pods
	var _ func(context.Context, loader.Pod) error = v.RemovePod
	var _ func(context.Context, policy.Target, policy.Direction, policy.Limit) error = v.Set
	var _ func() string = v.StateDir
	var _ func(loader.Status) (loader.Stats, error) = v.Stats
	var _ func(context.Context, ...policy.Target) ([]loader.Status, error) = v.Status
	var _ func(context.Context) error = v.Sweep
	var _ func(loader.Status) (loader.Table, error) = v.Table
	var _ func(context.Context) ([]loader.Change, error) = v.Upgrade
}

func _(v loader.Options) {
	var _ *string = &v.StateDir
	var _ *loader.Engine = &v.Engine
	_ = map[loader.Options]bool{v: true}
}

func _(v loader.Origin) {
	_ = (*string)(&v)
	_ = map[loader.Origin]bool{v: true}
}

func _(v loader.Pod) {
	var _ *loader.Sandbox = &v.Sandbox
	var _ *string = &v.ID
	var _ *string = &v.Name
	var _ *string = &v.Netns
	var _ *string = &v.Interface
	var _ *string = &v.Network
	var _ *uint64 = &v.Cookie
	var _ *uint64 = &v.Inode
	var _ *time.Time = &v.Added
	_ = map[loader.Pod]bool{v: true}
	var _ func() policy.Target = valueOf(v).Target
}

func _(v loader.Request) {
	var _ *policy.Target = &v.Target
	var _ *policy.Direction = &v.Direction
	var _ *func(*policy.Limit) error = &v.Edit
	var _ *loader.Source = &v.Source
	var _ *bool = &v.Optional
	var _ **loader.Pod = &v.Pod
}

func _(v loader.RequestError) {
	var _ *int = &v.Index
	var _ *error = &v.Err
	_ = map[loader.RequestError]bool{v: true}
	var _ func() string = v.Error
	var _ func() error = v.Unwrap
}

func _(v loader.RuleStats) {
	var _ *string = &v.Name
	var _ *maps.Counters = &v.Counters
	var _ *maps.Count = &v.Passed
	var _ *maps.Count = &v.Delayed
	var _ *maps.Count = &v.Dropped
	var _ *maps.Count = &v.WouldDrop
	var _ *maps.Count = &v.WouldDelay
	var _ *uint64 = &v.Marked
	var _ *time.Duration = &v.QueueDelay
	_ = map[loader.RuleStats]bool{v: true}
	var _ func(maps.Counters) maps.Counters = valueOf(v).Plus
}

func _(v loader.RuleStatus) {
	var _ *loader.State = &v.State
	var _ *string = &v.Reason
	_ = map[loader.RuleStatus]bool{v: true}
}

func _(v loader.Sandbox) {
	var _ *string = &v.ID
	var _ *string = &v.Name
	var _ *string = &v.Netns
	var _ *string = &v.Interface
	_ = map[loader.Sandbox]bool{v: true}
}

func _(v loader.Source) {
	var _ *loader.Origin = &v.Origin
	var _ *string = &v.File
	var _ *bool = &v.Pattern
	_ = map[loader.Source]bool{v: true}
	var _ func() string = valueOf(v).String
}

func _(v loader.State) {
	_ = (*string)(&v)
	_ = map[loader.State]bool{v: true}
}

func _(v loader.Stats) {
	var _ *maps.Counters = &v.Counters
	var _ *maps.Count = &v.Passed
	var _ *maps.Count = &v.Delayed
	var _ *maps.Count = &v.Dropped
	var _ *maps.Count = &v.WouldDrop
	var _ *maps.Count = &v.WouldDelay
	var _ *uint64 = &v.Marked
	var _ *maps.Count = &v.DroppedLater
	var _ *time.Duration = &v.QueueDelay
	var _ *uint64 = &v.FlowsCreated
	var _ *[]loader.RuleStats = &v.Rules
	var _ func(maps.Counters) maps.Counters = valueOf(v).Plus
}

func _(v loader.Status) {
	var _ *string = &v.ID
	var _ *policy.Target = &v.Target
	var _ *policy.Direction = &v.Direction
	var _ *loader.Sandbox = &v.Sandbox
	var _ *loader.Source = &v.Source
	var _ *bool = &v.Edited
	var _ *bool = &v.Optional
	var _ *policy.Limit = &v.Limit
	var _ *policy.Plan = &v.Plan
	var _ *bool = &v.IsUnreadable
	var _ *loader.State = &v.State
	var _ *string = &v.Reason
	var _ *[]loader.RuleStatus = &v.Rules
	var _ *string = &v.Attach
	var _ *bool = &v.Guarded
	var _ *bool = &v.Outdated
	var _ *[]string = &v.Notes
	var _ func() bool = v.IsGone
}

func _(v loader.Table) {
	var _ *uint32 = &v.Used
	var _ *uint32 = &v.Size
	var _ *uint64 = &v.Evicted
	_ = map[loader.Table]bool{v: true}
}

const _ loader.State = loader.Broken
const _ loader.State = loader.Counting
const _ loader.Action = loader.Created
const _ = loader.DefaultStateDir
const _ loader.State = loader.Enforced

var _ *error = &loader.ErrAbsent
var _ *error = &loader.ErrNoCounters
var _ *error = &loader.ErrStopped

const _ loader.Origin = loader.FromCNI
const _ loader.Origin = loader.FromFile
const _ loader.Origin = loader.FromLabel
const _ loader.Origin = loader.FromSet

var _ func(loader.Options) *loader.Loader = loader.New

const _ loader.State = loader.Observing
const _ loader.State = loader.Pending
const _ loader.Action = loader.Removed
const _ loader.Action = loader.Repaired

var _ func(policy.Limit) func(*policy.Limit) error = loader.Replace

const _ loader.Action = loader.Unchanged
const _ loader.Action = loader.Updated
const _ loader.Action = loader.Upgraded
