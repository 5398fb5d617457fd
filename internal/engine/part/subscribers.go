package part

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The most names that a table may have and still be saved by every command that writes.
const fewNames = 5000

// longestMonth is for how long a loss of counts concerns the bill that is due next.
const longestMonth = 31 * 24 * time.Hour

// subscribers is the table of the limit's file. All limits that name the file share it, and
// SaveUsage lets go of one that none names.
type subscribers struct{ idle }

// SubscribersOf returns a revision's table, if it has one. The revision may be nil.
func SubscribersOf(store record.Store, rev *record.Revision) (_ table.Table, hasOne bool) {
	return store.Subscribers().Of(fileInUse(rev)), fileInUse(rev) != ""
}

func fileInUse(rev *record.Revision) string {
	if rev == nil || rev.IsPending() {
		return ""
	}
	return rev.Limit.Subscribers.File
}

// Plan reads the file only if it is asked to or must. The service also tries a file again that it has refused.
func (subscribers) Plan(c *Change) (err error) {
	asked := c.Next.Limit.Subscribers
	if c.Load = nil; asked.File == "" {
		return nil
	}
	c.Next.Subscribers.Side = asked.SideAt(c.Direction)
	kept := c.Locator.Store.Subscribers().Of(asked.File)
	summary, err := kept.Summary()
	isWhole := err == nil && (summary.State == maps.TableReady || summary.State == maps.TableEditing)
	// A trial that was killed as it read the file is put back without it.
	isPutBack := err == nil && !isWhole && !isTrial(c.Next) && kept.IsOnTrial()
	retries := c.Next.FallsBack && (summary.Fault != "" || summary.Unread != "")
	if !c.Next.Rereads && !retries && (c.Next.IsPending() || isWhole || isPutBack) {
		if !c.Next.IsPending() {
			warnOfNewSites(c)
		}
		return nil
	}
	load, err := c.Loads.Read(c.Locator.Store.Subscribers(), asked.File)
	if err != nil {
		return err
	} else if load.Fault != nil && !c.Next.FallsBack {
		return load.Fault
	}
	c.Warnings = append(c.Warnings, load.Warnings...)
	faults, _ := errors.AsType[subscriber.Faults](load.Fault)
	for _, fault := range faults {
		c.Warnings = append(c.Warnings, "the subscribers' file is refused, and their last good plans hold: "+fault.Error())
	}
	if faults == nil {
		c.Warnings = append(c.Warnings, minimumsWarnings(c, subscriber.NewMinimums(c.Next.Subscribers.Side, load.Subscribers...))...)
	}
	if c.Next.NoEthernet && load.HasMACs {
		c.Warnings = append(c.Warnings, "the interface has no Ethernet header, so the subscribers' MAC addresses match nothing there")
	}
	if !c.Next.IsPending() {
		c.Load, c.ContentDiffers = load, c.ContentDiffers || load.IsNeeded
	}
	return nil
}

// CheckTraits refuses what the programs of some limits would not enforce.
func CheckTraits(traits table.Traits, limits ...*record.Revision) error {
	if (traits.HasBoosts || traits.HasMACs) && slices.ContainsFunc(limits, func(rev *record.Revision) bool { return !rev.Subscribers.KnowsBoosts }) {
		return errors.New("the limit's program is too old for boosts, suspension and MAC addresses; run `nettb upgrade`")
	}
	return nil
}

// warnOfNewSites holds a change of sites or their rates against the table, where the file is not read.
// A table that cannot be read gives no warning: Examine reports it, and the change may be its repair.
func warnOfNewSites(c *Change) {
	limit, before := c.Next.Limit, policy.Limit{}
	if c.Previous != nil {
		before = c.Previous.Limit
	}
	isNew := func(rule policy.Rule) bool {
		return len(rule.Site) > 0 && !slices.ContainsFunc(before.Rules, rule.Equal)
	}
	if limit.Shared.Rate == before.Shared.Rate && !slices.ContainsFunc(limit.Rules, isNew) && c.Sites == nil {
		return
	}
	minimums := subscriber.NewMinimums(c.Next.Subscribers.Side)
	add := func(member *table.Member) bool {
		minimums.Add(&member.Subscriber)
		return false
	}
	if c.Locator.Store.Subscribers().Of(limit.Subscribers.File).Each(add, nil) == nil {
		c.Warnings = append(c.Warnings, minimumsWarnings(c, minimums)...)
	}
}

func minimumsWarnings(c *Change, minimums *subscriber.Minimums) []string {
	var all []subscriber.Site
	if file := c.Next.Limit.Subscribers.Sites; c.Sites != nil {
		all = c.Sites.Sites
	} else if file != "" {
		all, _, _ = SitesInForce(c.Locator.Store, file) // Examine reports a table that cannot be read
	}
	return minimums.Warnings(c.Next.Limit, all)
}

// openSubscribers gives config the table of its subscribers, if it has any. Close it with the function
// that it returns.
func openSubscribers(c *Change, config *maps.Config) (closeIt func(), err error) {
	kept, hasOne := SubscribersOf(c.Locator.Store, c.Next)
	if !hasOne {
		return func() {}, nil
	}
	opened, err := kept.Open()
	if err != nil {
		return func() {}, err
	}
	c.Next.Subscribers.KnowsBoosts = true
	c.Next.Subscribers.Table, err = opened.ID()
	config.Subscribers.Table, config.Subscribers.TableID = opened, c.Next.Subscribers.Table
	return func() { _ = opened.Close() }, err
}

func isTrial(rev *record.Revision) bool { return !rev.Asked().TrialEnds().IsZero() }

func (subscribers) Prepare(c *Change) (err error) {
	kept, hasOne := SubscribersOf(c.Locator.Store, c.Next)
	if !hasOne {
		return nil
	}
	var trialOf string
	if isTrial(c.Next) {
		trialOf = string(c.ID)
	} else if isTrial(c.Previous) && !c.Next.Undoes {
		if err := kept.KeepTrials(string(c.ID)); err != nil {
			return err
		}
	}
	if c.Load != nil {
		err = c.Load.Apply(trialOf)
	} else {
		err = kept.Mend()
	}
	previous, hadOne := SubscribersOf(c.Locator.Store, c.Previous)
	if err != nil || previous == kept && c.Previous.Subscribers.Side == c.Next.Subscribers.Side && (!isTrial(c.Previous) || isTrial(c.Next)) {
		return err
	}
	var move usage.Move
	move.Link, _ = linkOf(c.Locator.Store, c.Header, c.Next)
	if hadOne && hasFileForGood(c.Previous) {
		move.Previous = &previous
	}
	move.IsShared = func() (bool, error) { return isShared(c.Locator.Store, move.Link) }
	return c.Locator.Store.Usage().Inherit(move)
}

// hasFileForGood reports whether the subscribers' file is the same once every trial has ended.
func hasFileForGood(rev *record.Revision) bool {
	stays := rev.Asked().Stays()
	return stays != nil && stays.Limit.Subscribers.File == rev.Limit.Subscribers.File
}

// isShared reports whether another target has a link's table, or gets it back as a trial ends.
func isShared(store record.Store, link usage.Link) (bool, error) {
	records, err := store.All()
	for _, rec := range records {
		if other, hasOne := linkOf(store, rec.Header, rec.Current); !hasOne || other.Target == link.Target {
			continue
		}
		for stage := range rec.Current.Stages() {
			if store.Subscribers().Of(stage.Limit.Subscribers.File) == link.Table {
				return true, nil
			}
		}
	}
	return false, err
}

// Release puts back the plans that the limit's trial has changed, once that is over. Other limits may share them.
func (subscribers) Release(l *Limit, keep *record.Revision) error {
	if isTrial(keep) {
		return nil
	}
	return l.Locator.Store.Subscribers().UndoTrials(string(l.ID))
}

func (subscribers) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	kept, hasOne := SubscribersOf(l.Locator.Store, rev)
	if !hasOne {
		return nil
	}
	summary, err := kept.Summary()
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("its subscribers cannot be read: %w; %s", err, retryAdvice)
	} else if summary.Table != rev.Subscribers.Table {
		found.Fail("the pins or the names of its subscribers are gone" + RepairAdvice)
		return nil
	}
	found.Subscribers = summary
	// A reader that finds the lock taken may be looking at a change that is under way.
	if summary.State != maps.TableReady && (l.IsWriter || !l.Locator.Store.IsLocked()) {
		if again, _ := kept.Summary(); again.State != maps.TableReady {
			found.Fail("a change to its subscribers was interrupted" + RepairAdvice)
		}
	}
	if reading, err := l.Locator.Store.Usage().Read(nil); err == nil && reading.Table != rev.Usage.Table {
		found.Fail("the pins of its calendar are gone" + RepairAdvice)
	}
	// No change to the limit mends these, so a writer must not try.
	if !l.IsWriter {
		failOfTable(kept, summary, rev, found)
	}
	if summary.Unread != "" {
		found.Notes = append(found.Notes, summary.Unread+RepairAdvice)
	}
	if summary.PlansError != "" {
		found.Notes = append(found.Notes, "the subscribers' changes by hand would not outlast a reboot: "+summary.PlansError)
	}
	if time.Since(summary.Lost) < longestMonth {
		found.Notes = append(found.Notes, fmt.Sprintf("what subscribers used before %s is unknown, as %s was damaged or could not be read",
			summary.Lost.Format(time.DateTime), l.Locator.Store.Usage().File()))
	}
	return nil
}

func failOfTable(kept table.Table, summary table.Summary, rev *record.Revision, found *Findings) {
	const undoPatience = 10 * time.Second
	if summary.Fault != "" {
		found.Fail("its subscribers' file is refused, so it keeps to their last good plans, if it has had any: " + summary.Fault)
	}
	if err := CheckTraits(summary.Traits, rev); err != nil {
		found.Fail(err.Error())
	}
	pending, _ := kept.Pending() // the next writer reports a note that cannot be read
	for _, trial := range pending {
		if !trial.Until.IsZero() && time.Since(trial.Until) > undoPatience {
			found.Fail(fmt.Sprintf("the trial of subscriber %s has ended, and was not undone", policy.Quote(trial.Name)))
		}
	}
}

func (subscribers) Notes(_ *Limit, rev *record.Revision) (notes []string) {
	if fileInUse(rev) == "" {
		return nil
	}
	resolved, _ := Resolve(rev)
	for buckets := range resolved.AllBuckets() {
		if buckets.Shared.IsOn() && !buckets.Shared.Waits() {
			notes = []string{"a rate that is policed cannot choose whose turn it is, so when it is full subscribers get neither minimums nor equal parts"}
		}
	}
	return notes
}

// SaveLargeTables saves those that would keep the writers waiting, and needs no lock.
func SaveLargeTables(store record.Store) error {
	tables, err := store.Subscribers().All()
	for _, kept := range tables {
		summary, failure := kept.Summary()
		if failure == nil && summary.Names > fewNames {
			failure = store.Usage().SaveSubscribers(kept)
		}
		if !errors.Is(failure, os.ErrNotExist) { // a writer has just dropped it, or Examine reports it
			err = errors.Join(err, failure)
		}
	}
	return err
}

// saveTables saves the subscribers' counts, and then drops the tables that no limit names. It
// leaves out the large ones that are in use and not due.
func saveTables(store record.Store, isDue func(table.Table) bool) (anyStays bool, _ error) {
	tables, err := store.Subscribers().All()
	if len(tables) == 0 {
		return err != nil, err
	}
	records, err := store.Everything()
	isNamed, isInUse, mayNameAny := map[table.Table]bool{}, map[table.Table]bool{}, err != nil
	for _, rec := range records {
		mayNameAny = mayNameAny || rec.Damage != nil
		isInUse[store.Subscribers().Of(fileInUse(rec.Current))] = true
		for _, rev := range rec.Revisions() {
			// The target, or an undo, may come back for its subscribers, of which some may have been set by hand.
			for stage := range rev.Stages() {
				isNamed[store.Subscribers().Of(stage.Limit.Subscribers.File)] = true
			}
		}
	}
	for _, kept := range tables {
		stays := mayNameAny || isNamed[kept]
		summary, failure := kept.Summary()
		if errors.Is(failure, os.ErrNotExist) {
			failure = nil
		} else if isDue(kept) || !stays || !isInUse[kept] || summary.Names <= fewNames {
			if failure = store.Usage().SaveSubscribers(kept); errors.Is(failure, os.ErrNotExist) && summary.State == maps.TableNew {
				failure = nil
			}
		}
		failure = errors.Join(failure, kept.SavePlans())
		if failure == nil && !stays {
			failure = kept.Drop()
		}
		anyStays, err = anyStays || stays || failure != nil, errors.Join(err, failure)
	}
	return anyStays, err
}
