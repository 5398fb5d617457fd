// Package part holds the kernel objects that make up a limit. Each kind of part has a file of its
// own, and a line in List. Package enforce takes them through the steps of a change.
package part

import (
	"cmp"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// List returns one of each kind of part, for one use. A part rests on those before it.
func List() []Part {
	return []Part{
		lineRate{},
		vethPair{},
		&rootQdisc{},
		&redirect{},
		&tag{},
		quotaCounts{},
		sites{},
		subscribers{},
		group{},
		history{},
		&latency{},
		&guard{},
		&limiter{},
		coverageCheck{},
	}
}

// Part is one kind of kernel object. Its steps run for every limit, also one that does not use it.
type Part interface {
	// Plan enters in the change's Next what the part needs, if anything. It changes nothing.
	Plan(*Change) error
	// Build makes what no traffic meets yet. All parts build at once.
	Build(*Change) error
	// Prepare makes the changes that suit the old revision as well as the new. By now the record
	// has both. Parts prepare in the order of the list.
	Prepare(*Change) error
	// Switch puts the new revision in force. All parts switch at once.
	Switch(*Change) error
	// Tidy cuts what the new revision keeps down to what it needs.
	Tidy(*Change) error
	// Close lets go of what Build has opened.
	Close()

	// Release removes all that the limit may have of this part and that keep does not use; with a
	// nil keep, everything. Programs are off their hooks by then. It must work with no record.
	Release(l *Limit, keep *record.Revision) error
	// Examine compares the kernel with a revision.
	Examine(l *Limit, rev *record.Revision, found *Findings) error
	// Notes say what the part does not guarantee. Both a change and a status report them.
	Notes(l *Limit, rev *record.Revision) []string
	// Dropped counts what the part has dropped after the limit had passed it. It reads only pins.
	Dropped(pins string, rev *record.Revision, found *Findings) maps.Count
}

// Limit is a record, and the means to reach what it describes.
type Limit struct {
	record.Record
	// Pins is its folder on the bpffs.
	Pins    string
	Locator *target.Locator
	// IsTaken reports whether another limit holds a claim.
	IsTaken func(record.Claim) bool
	// IsWriter is set if the caller holds the writers' lock.
	IsWriter bool
	// Loads are the files of subscribers that this operation has read, and SiteLoads those of sites.
	Loads     table.Loads
	SiteLoads SiteLoads
}

// Change is a limit on its way from one revision to the next.
type Change struct {
	*Limit
	At target.Location
	// Previous is the revision in force, if any.
	Previous, Next *record.Revision
	// MayKeep says that the kernel holds all of Previous, and that its programs may go on running.
	MayKeep bool

	// Rival is the limit that holds what the first plan claimed. It is set when the change is planned anew.
	Rival policy.Target
	// FoundInUse is set by a Plan that claims something which a limit, maybe this one, uses now.
	FoundInUse bool
	// ContentDiffers is set by a Plan that has work to do even if the settings stay as they are.
	ContentDiffers bool
	// Load is the subscribers' file, if the change reads it, and Sites likewise.
	Load  *table.Load
	Sites *SiteLoad
	// Warnings are what a Plan has to tell the user.
	Warnings []string
}

// RepairAdvice ends the description of a fault that any change mends.
const RepairAdvice = "; set or apply it again"

// ClearAdvice ends the description of a fault that no change mends.
const ClearAdvice = "; clear it, and set it again"

// Findings are what the kernel holds of a revision.
type Findings struct {
	// Fault is the first thing that is wrong.
	Fault string
	// IsGone is set if none of the limit's interfaces can be found.
	IsGone bool
	// Rules holds, by their place in the limit, the rules that do not match what they name.
	Rules map[int]RuleFinding
	// Notes say what the limit does not guarantee.
	Notes []string
	// IFB names the device in which arriving packets should wait, if there is one.
	IFB string
	// Delays holds, by slot, each queue delay that is known better than from the bucket's clock.
	Delays map[uint32]time.Duration

	// QuotaCounts has one for each of the limit's Quotas, unless they cannot be read.
	QuotaCounts []maps.QuotaCount
	// Subscribers sums up the limit's table, if it has one.
	Subscribers table.Summary
	// Line is what the service has last made of the round trips.
	Line maps.LineReport
	// Group is the limit of the group that it is or belongs to, if that has one.
	Group *maps.ParentState

	qdiscDrops int64
}

// RuleFinding says why a rule matches nothing, or too little.
type RuleFinding struct {
	Reason string
	// IsPending is set if what the rule names does not exist. Otherwise a change mends it.
	IsPending bool
}

// Fail notes a fault, unless one is known already.
func (f *Findings) Fail(fault string) { f.Fault = cmp.Or(f.Fault, fault) }

func (f *Findings) failRule(index int, finding RuleFinding) {
	if f.Rules == nil {
		f.Rules = map[int]RuleFinding{}
	}
	f.Rules[index] = finding
}

// idle gives a part the steps in which it has nothing to do.
type idle struct{}

func (idle) Build(*Change) error                     { return nil }
func (idle) Prepare(*Change) error                   { return nil }
func (idle) Switch(*Change) error                    { return nil }
func (idle) Tidy(*Change) error                      { return nil }
func (idle) Close()                                  {}
func (idle) Release(*Limit, *record.Revision) error  { return nil }
func (idle) Notes(*Limit, *record.Revision) []string { return nil }

func (idle) Dropped(string, *record.Revision, *Findings) maps.Count { return maps.Count{} }
