package record

import (
	"maps"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	bpfmaps "github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Revision is one version of a limit, and what the kernel holds for it.
type Revision struct {
	Serial uint32 `json:"serial"`
	Wanted
	// Slots has one entry for each rule.
	Slots []Slot `json:"slots,omitempty"`
	Place
	Queueing queue.Queueing `json:"site"`
	// Parts is empty while the target is absent.
	Parts map[PartName]*Part `json:"parts,omitempty"`
	// FittedFlows takes the place of a max-flows for which there was not enough memory.
	FittedFlows uint32 `json:"fitted_flows,omitempty"`
	// LostPackets corrects the qdiscs' drop counts for qdiscs that were replaced or are not nettb's.
	LostPackets int64       `json:"lost_packets,omitempty"`
	Usage       Usage       `json:"usage,omitzero"`
	Subscribers Subscribers `json:"subscribers,omitzero"`
	Line        Line        `json:"line,omitzero"`
	// Clock identifies the local clock that the rules' times go by, if they have any.
	Clock string `json:"clock,omitempty"`
	// ClockDir is the data folder that may set its zone, for a process that names none.
	ClockDir string  `json:"clock_dir,omitempty"`
	Parents  Parents `json:"parents,omitzero"`
}

// Subscribers says how a limit meets the subscribers of its file. They are kept elsewhere.
type Subscribers struct {
	Side policy.SubscriberSide `json:"side"`
	// Table is the kernel's id of the table that the program reads.
	Table uint32 `json:"table,omitempty"`
	// KnowsBoosts is set if the program knows boosts, suspension and MAC addresses, as early ones do not.
	KnowsBoosts bool `json:"knows_boosts,omitempty"`
}

// Usage says where a limit's quotas and history are kept.
type Usage struct {
	// Name is the name under which the target's usage is kept. It is empty if the limit keeps none.
	Name      string           `json:"owner"`
	Direction policy.Direction `json:"direction"`
	// Table is the kernel's id of the table that the program counts in.
	Table   uint32  `json:"table,omitempty"`
	History History `json:"history,omitzero"`
}

// History says from when a limit's counters are kept over time.
type History struct {
	// Began is a time since boot.
	Began time.Duration `json:"began_ns"`
	// Bases has what each counter held then, if it was there.
	Bases map[string]bpfmaps.Count `json:"bases,omitempty"`
}

// Wanted is what was asked for, and by whom.
type Wanted struct {
	Source Source `json:"source"`
	// Edited is set if the limit was changed by hand since its Source was last applied.
	Edited bool `json:"edited,omitempty"`
	// Optional lets the target be absent.
	Optional bool         `json:"optional,omitempty"`
	Limit    policy.Limit `json:"limit"`
	// Patterns are those that have named the interface.
	Patterns []Pattern `json:"patterns,omitempty"`
	// Undo is set if it was asked for only for a time.
	Undo *Undo `json:"undo,omitempty"`
	// Follows is set if the limit is there only for a quota that the other direction has for both.
	Follows bool `json:"follows,omitempty"`
	// Rereads asks one change to read the subscribers' file anew, and RereadsSites that of the sites.
	Rereads, RereadsSites bool `json:"-"`
	// FallsBack lets one change go on with the last good plans, if that file is refused.
	FallsBack bool `json:"-"`
	// Undoes tells one change that it ends a trial, and does not make that stay.
	Undoes bool `json:"-"`
	// LineRate tells one change where a rate that follows the line goes.
	LineRate uint64 `json:"-"`
}

// Slot ties a rule to its counters and its bucket in the kernel.
type Slot struct {
	Number uint32 `json:"number"`
	// Since is the Serial of the revision in which the rule got the slot.
	Since uint32 `json:"since"`
	// CgroupID is that of the rule's cgroup, or 0 if that did not exist.
	CgroupID uint64 `json:"cgroup_id,omitempty"`
	// Tags are those of the interfaces of the rule's sources.
	Tags []uint32 `json:"tags,omitempty"`
	// Users are the numbers of the rule's users.
	Users []uint32 `json:"users,omitempty"`
}

func (s Slot) equal(other Slot) bool {
	return s.Number == other.Number && s.Since == other.Since && s.CgroupID == other.CgroupID && slices.Equal(s.Tags, other.Tags) && slices.Equal(s.Users, other.Users)
}

// Place is where a target was found.
type Place struct {
	// Hooks are where its traffic is limited.
	Hooks []hook.Hook `json:"hooks,omitempty"`
	// IsGroup is set for a group, which has none.
	IsGroup bool `json:"is_group,omitempty"`
	// NoEthernet is set if the packets there start at the IP header.
	NoEthernet bool `json:"no_ethernet,omitempty"`
	// InsideIPsec is set for an xfrm or a vti device, where packets arrive decrypted.
	InsideIPsec bool `json:"inside_ipsec,omitempty"`

	Sandbox Sandbox `json:"sandbox,omitzero"`
	// Inside are the sandbox's interfaces that the limit covers.
	Inside []netdev.Address `json:"inside,omitempty"`
	// Outside are the hooks on the host that the same traffic passes next.
	Outside []hook.Hook `json:"outside,omitempty"`
}

// PartName says which kind of part a Part is.
type PartName string

// The parts of the first layout.
const (
	ProgramPart PartName = "main"
	GuardPart   PartName = "guard"
	QueuePart   PartName = "queue"
)

// Part is what is known of one of a limit's kernel objects.
type Part struct {
	// Hooks are where its Program is attached.
	Hooks   []hook.Hook `json:"hooks,omitempty"`
	Program *Program    `json:"program,omitempty"`
	Claims  []Claim     `json:"claims,omitempty"`
}

// Program is a loaded program.
type Program struct {
	// Folder, below the limit's own on the bpffs, is where its maps are pinned.
	Folder  string         `json:"folder,omitempty"`
	Build   string         `json:"build"`
	Variant string         `json:"variant,omitempty"`
	ID      ebpf.ProgramID `json:"id"`
	// Policy is the kernel's id of the policy that it reads.
	Policy uint32 `json:"policy,omitempty"`
}

// Claim names something that only one limit can have.
type Claim string

// QdiscClaim is the claim to an interface's root qdisc.
func QdiscClaim(at netdev.Address) Claim { return Claim("qdisc-" + at.Key()) }

// RedirectClaim is the claim to redirect what an interface receives.
func RedirectClaim(at netdev.Address) Claim { return Claim("redirect-" + at.Key()) }

// IsPending reports whether the target was absent.
func (r *Revision) IsPending() bool { return len(r.Hooks) == 0 && !r.IsGroup }

// Part returns the named part, or nil if there is none. The revision may be nil too.
func (r *Revision) Part(name PartName) *Part {
	if r == nil {
		return nil
	}
	return r.Parts[name]
}

// Claims lists all that the parts claim.
func (r *Revision) Claims() (claims []Claim) {
	for _, part := range r.Parts {
		claims = append(claims, part.Claims...)
	}
	return claims
}

// Attached lists the hooks of all the parts. The revision may be nil.
func (r *Revision) Attached() (hooks []hook.Hook) {
	if r == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.Parts)) {
		hooks = append(hooks, r.Parts[name].Hooks...)
	}
	return hooks
}

// NeedsTheSame reports whether two revisions of one limit ask the same of the kernel.
func (r *Revision) NeedsTheSame(other *Revision) bool {
	return r.Limit.Equal(other.Limit) && r.Queueing == other.Queueing && r.Line.Rate == other.Line.Rate && r.Clock == other.Clock && slices.EqualFunc(r.Slots, other.Slots, Slot.equal) &&
		maps.EqualFunc(r.Parts, other.Parts, func(a, b *Part) bool { return hook.Same(a.Hooks, b.Hooks) })
}

// AssignSlots lets each rule keep the slot of its name. A new rule gets one that the previous
// revision, which may be nil, does not use, as its program still runs.
func (r *Revision) AssignSlots(previous *Revision) {
	kept, taken := map[string]Slot{}, map[uint32]bool{0: true}
	if previous != nil {
		for i, old := range previous.Slots {
			kept[previous.Limit.Rules[i].Name], taken[old.Number] = Slot{Number: old.Number, Since: old.Since}, true
		}
	}
	free := uint32(0)
	r.Slots = nil
	for _, rule := range r.Limit.Rules {
		slot, isKept := kept[rule.Name]
		if !isKept {
			for taken[free] {
				free++
			}
			slot, taken[free] = Slot{Number: free, Since: r.Serial}, true
		}
		r.Slots = append(r.Slots, slot)
	}
}

func (r *Revision) isWhole(direction policy.Direction) bool {
	for _, part := range r.Parts {
		if part == nil || len(part.Hooks) > 0 && part.Program == nil {
			return false
		}
	}
	for stage := range r.Stages() {
		if stage.Limit.Validate(direction) != nil {
			return false
		}
	}
	main := r.Part(ProgramPart)
	isPlaced := main == nil && len(r.Hooks) == 0 || main != nil && len(main.Hooks) > 0 && len(r.Hooks) > 0
	return isPlaced && len(r.Slots) == len(r.Limit.Rules)
}
