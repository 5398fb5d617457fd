package loader

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/policy"
)

// tableNotes says what a limit's subscribers depend on in other limits, which share their table.
// It is for one operation, and for after that has made its changes.
type tableNotes struct {
	store   record.Store
	records func() ([]record.Record, error)
	pending map[string][]table.Pending
	halves  map[string][]string
}

func newTableNotes(store record.Store) *tableNotes {
	return &tableNotes{store, sync.OnceValues(store.All), map[string][]table.Pending{}, map[string][]string{}}
}

// of leaves it to Examine to report what cannot be read.
func (n *tableNotes) of(id record.ID, limit policy.Limit) (notes []string) {
	file := limit.Subscribers.File
	if file == "" {
		return nil
	}
	if _, isKnown := n.pending[file]; !isKnown {
		kept := n.store.Subscribers().Of(file)
		n.pending[file], _ = kept.Pending()
		if summary, _ := kept.Summary(); summary.HasQuotas {
			n.halves[file] = n.halfQuotas(file)
		}
	}
	for _, trial := range n.pending[file] {
		if !slices.Contains(trial.Limits, string(id)) {
			notes = append(notes, n.describe(trial))
		}
	}
	return append(notes, n.halves[file]...)
}

func (n *tableNotes) describe(trial table.Pending) string {
	plans := "the plan of " + policy.Quote(trial.Name) + " is"
	if trial.Count > 1 {
		plans = fmt.Sprintf("the plans of %d subscribers are", trial.Count)
	}
	if trial.Limits == nil {
		return fmt.Sprintf("%s on trial until %s", plans, trial.Until.Local().Format(time.DateTime))
	}
	rec, flag := n.store.Load(record.ID(trial.Limits[0])), ""
	if rec.Direction == policy.Ingress {
		flag = " --ingress"
	}
	return fmt.Sprintf("%s on trial with %s %s, which names the same file, and put back at %s unless `nettb set %[2]s%[5]s` makes that stay",
		plans, rec.Target, rec.Direction, rec.Latest().Asked().TrialEnds().Local().Format(time.DateTime), flag)
}

// halfQuotas warns if the limits that name a file see only one direction of its subscribers.
func (n *tableNotes) halfQuotas(file string) []string {
	records, err := n.records()
	var seen []record.Record
	sides := map[policy.SubscriberSide]bool{}
	for _, rec := range records {
		if rev := rec.Latest(); rev != nil && rev.Limit.Subscribers.File == file {
			seen, sides[rev.Limit.Subscribers.SideAt(rec.Direction)] = append(seen, rec), true
		}
	}
	if err != nil || len(sides) != 1 {
		return nil
	}
	missed, side, other := "uploads", policy.SubscriberSrc, policy.Ingress
	if sides[side] {
		missed, side = "downloads", policy.SubscriberDst
	}
	flags := " --ingress"
	if seen[0].Direction == other {
		flags, other = "", policy.Egress
	}
	if side != (policy.Subscribers{}).SideAt(other) {
		flags += " --subscriber-side " + side.String()
	}
	return []string{fmt.Sprintf("the subscribers' %s spend none of their quotas, as no limit meets them: add one with `nettb set %s%s --subscribers %s`",
		missed, seen[0].Target, flags, file)}
}
