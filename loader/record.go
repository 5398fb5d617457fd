package loader

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// record is the stored form of one limit. Its first three fields are the same in every layout.
type record struct {
	Layout    int              `json:"layout"`
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`

	Current *revision `json:"current,omitempty"`
	// Next is written ahead of a change. While it is there, the kernel says which of the two holds.
	Next *revision `json:"next,omitempty"`
	// Clearing is written ahead of a removal.
	Clearing bool `json:"clearing,omitempty"`

	id     string
	damage error // why the record cannot be used
}

// revision is one version of a limit, and what the kernel holds for it.
type revision struct {
	Serial   uint32       `json:"serial"`
	Source   Source       `json:"source"`
	Edited   bool         `json:"edited,omitempty"`
	Optional bool         `json:"optional,omitempty"`
	Limit    policy.Limit `json:"limit"`
	Slots    []slot       `json:"slots,omitempty"` // one for each rule
	placement

	// Main is nil while the target is absent.
	Main  *instance `json:"main,omitempty"`
	Guard *instance `json:"guard,omitempty"`
	// LostPackets corrects the qdiscs' drop counts for qdiscs that were replaced or are not nettb's.
	LostPackets int64 `json:"lost_packets,omitempty"`
}

// placement is where a limit is enforced.
type placement struct {
	Site        policy.Site  `json:"site"`
	Sandbox     Sandbox      `json:"sandbox,omitzero"`
	Points      []hook.Point `json:"points,omitempty"`
	GuardPoints []hook.Point `json:"guard_points,omitempty"`
	// Inside are the sandbox's interfaces that the points cover.
	Inside     []netdev.Address `json:"inside,omitempty"`
	NoEthernet bool             `json:"no_ethernet,omitempty"`
}

type slot struct {
	Number   uint32 `json:"number"`
	Since    uint32 `json:"since"`
	CgroupID uint64 `json:"cgroup_id,omitempty"`
}

// instance is a loaded program, and the folder in which its maps are pinned.
type instance struct {
	Folder  string         `json:"folder"`
	Build   string         `json:"build"`
	Shape   string         `json:"shape"`
	Program ebpf.ProgramID `json:"program"`
	Policy  uint32         `json:"policy"`
}

// load reads a record. One that cannot be used comes back with its damage set, and one that does
// not exist comes back empty.
func (l *Loader) load(id string) (record, error) {
	rec, err := l.records.Read(id)
	rec.id = id
	switch {
	case errors.Is(err, os.ErrNotExist) && len(hook.Remembered(l.dir.Pins(id))) == 0:
		return rec, nil
	case errors.Is(err, os.ErrNotExist):
		rec.damage = errors.New("its record is missing")
	case errors.Is(err, os.ErrPermission):
		return rec, err
	case rec.Layout != datapath.Layout && rec.Layout != 0:
		rec.damage = fmt.Errorf("it has layout %d, and this nettb knows only layout %d", rec.Layout, datapath.Layout)
	case err != nil || rec.Layout == 0 || !rec.isWhole():
		rec.damage = errors.New("its record is damaged")
	default:
		return rec, nil
	}
	rec.Current, rec.Next = nil, nil
	_ = rec.Direction.UnmarshalText([]byte(id[strings.LastIndex(id, "-")+1:]))
	rec.Target = cmp.Or(rec.Target, policy.Target{Interface: id})
	return rec, nil
}

// ids lists the limits that have a record or pins. Anything else on the bpffs is not nettb's.
func (l *Loader) ids() ([]string, error) {
	recorded, err := l.records.IDs()
	if err != nil {
		return nil, err
	}
	pinned, err := l.dir.Pinned()
	ids := slices.Concat(recorded, slices.DeleteFunc(pinned, func(name string) bool { return !limitID.MatchString(name) }))
	slices.Sort(ids)
	return slices.Compact(ids), err
}

var limitID = regexp.MustCompile(`^(if|container|pod)-[0-9a-f-]+-(egress|ingress)$`)

func (l *Loader) loadAll() ([]record, error) {
	ids, err := l.ids()
	if err != nil {
		return nil, err
	}
	var records []record
	for _, id := range ids {
		rec, err := l.load(id)
		if err != nil {
			return nil, err
		}
		if rec.exists() {
			records = append(records, rec)
		}
	}
	return records, nil
}

func (l *Loader) store(rec record) error {
	rec.Layout = datapath.Layout
	return l.records.Write(rec.id, rec)
}

func (r record) exists() bool { return r.Current != nil || r.Next != nil || r.damage != nil }

// isUnsettled reports whether a writer is changing the limit, or died doing so.
func (r record) isUnsettled() bool { return r.damage == nil && (r.Next != nil || r.Clearing) }

func (r record) revisions() []*revision {
	return slices.DeleteFunc([]*revision{r.Current, r.Next}, func(rev *revision) bool { return rev == nil })
}

func (r record) isWhole() bool {
	return r.exists() && !slices.ContainsFunc(r.revisions(), func(rev *revision) bool {
		return len(rev.Slots) != len(rev.Limit.Rules) || (rev.Main == nil) != (len(rev.Points) == 0) ||
			rev.Limit.Validate(r.Direction) != nil
	})
}

// latest is the newest revision, whether or not it came into force.
func (r record) latest() *revision {
	if r.Next != nil {
		return r.Next
	}
	return r.Current
}

func (p placement) allPoints() []hook.Point { return slices.Concat(p.Points, p.GuardPoints) }

// guardPoints are those in use, as not every limit in a sandbox has a guard.
func (r *revision) guardPoints() []hook.Point {
	if r.Guard == nil {
		return nil
	}
	return r.GuardPoints
}

func (l *Loader) hookAt(id string, point hook.Point) hook.Hook {
	return hook.Hook{Point: point, Pins: l.dir.Pins(id)}
}

func (l *Loader) openMaps(id string, of *instance) (*datapath.Set, error) {
	return datapath.Open(l.dir.Pins(id, of.Folder))
}

// inForce returns the revision that the kernel enforces, or nil if the first one never got there.
func (s *session) inForce(rec record) *revision {
	next, current := rec.Next, rec.Current
	switch {
	case next == nil:
		return current
	case next.Main == nil:
		return next
	case current != nil && current.Main != nil && current.Main.Program == next.Main.Program:
		if id, err := s.policyID(rec.id, next.Main); err == nil && id != current.Main.Policy {
			next.Main.Policy = id
			return next
		}
		return current
	}
	for _, point := range next.Points {
		if device, err := s.finder.Device(point.Address); err == nil {
			if position, _ := s.hookAt(rec.id, point).Position(device, next.Main.Program); position >= 0 {
				return next
			}
		}
	}
	return current
}

func (l *Loader) policyID(id string, of *instance) (uint32, error) {
	set, err := l.openMaps(id, of)
	if err != nil {
		return 0, err
	}
	defer set.Close()
	return set.PolicyID()
}
