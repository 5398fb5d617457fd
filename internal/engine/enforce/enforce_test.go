package enforce

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/policy"
)

// bench is the egress of one interface, with a state folder.
type bench struct {
	t     *testing.T
	end   *lab.End
	store record.Store
}

func newBench(t *testing.T) bench {
	t.Parallel()
	return bench{t, labtest.Pair(t, labtest.Silent).Sender, record.NewStore(state.Dir(labtest.StateDir(t)))}
}

func (b bench) write(work func(*Session)) {
	require.NoError(b.t, b.end.Do(func() error {
		return Write(b.t.Context(), b.store, nil, func(s *Session) error {
			work(s)
			return nil
		})
	}))
}

func rateOf(megabits uint64) (wanted record.Wanted) {
	wanted.Source.Origin, wanted.Limit.Shared.Rate.PerSecond = record.FromSet, megabits*1e6
	return wanted
}

func (b bench) plan(s *Session, wanted record.Wanted) *Change {
	found, err := s.Locate(policy.Target{Interface: b.end.Name}, policy.Egress)
	require.NoError(b.t, err)
	rec := s.Store.Load(found[0].ID.Of(s.Store.Holder))
	previous, err := s.InForce(rec)
	require.NoError(b.t, err)
	c, err := s.Plan(rec, found[0], previous, wanted)
	require.NoError(b.t, err)
	return c
}

func (b bench) set(s *Session, wanted record.Wanted) (*Change, error) {
	c := b.plan(s, wanted)
	outcomes, err := s.Apply([]*Change{c}, false)
	require.NoError(b.t, err)
	return c, outcomes[0]
}

func (b bench) mustSet(wanted record.Wanted) (c *Change) {
	b.write(func(s *Session) {
		var err error
		c, err = b.set(s, wanted)
		require.NoError(b.t, err)
	})
	return c
}

func (b bench) examine(id record.ID) (report *Report) {
	require.NoError(b.t, b.end.Do(func() error {
		return Read(b.t.Context(), b.store, nil, func(s *Session) (err error) {
			report, err = s.Examine(id)
			return err
		})
	}))
	return report
}

var errRefused = errors.New("the kernel says no")

// failing is one more part, which fails at one step for so many times.
type failing struct {
	part.Part
	step  string
	times *int
}

func (f failing) at(step string) error {
	if step != f.step || *f.times == 0 {
		return nil
	}
	*f.times--
	return errRefused
}

func (f failing) Build(*part.Change) error   { return f.at("build") }
func (f failing) Prepare(*part.Change) error { return f.at("prepare") }
func (f failing) Switch(*part.Change) error  { return f.at("switch") }
func (f failing) Tidy(*part.Change) error    { return f.at("tidy") }
func (failing) Close()                       {}

func (s *Session) failAt(step string, times int) {
	s.parts = func() []part.Part { return append(part.List(), failing{step: step, times: &times}) }
}

func TestAChangeThatFailsLeavesAWholeLimit(t *testing.T) {
	// The other parts switch at the same time, so from there on the new limit holds.
	for step, megabits := range map[string]uint64{"build": 10, "prepare": 10, "switch": 20, "tidy": 20} {
		t.Run(step, func(t *testing.T) {
			b := newBench(t)
			id := b.mustSet(rateOf(10)).ID
			b.write(func(s *Session) {
				s.failAt(step, 1)
				_, err := b.set(s, rateOf(20))
				assert.ErrorIs(t, err, errRefused)
			})
			report := b.examine(id)
			assert.Empty(t, report.Fault)
			assert.False(t, report.Record.IsUnfinished())
			assert.Equal(t, rateOf(megabits).Limit, report.Revision.Limit)
		})
	}
}

func TestAFirstChangeThatFailsLeavesNothing(t *testing.T) {
	for _, step := range []string{"build", "prepare"} {
		t.Run(step, func(t *testing.T) {
			b := newBench(t)
			before := labtest.Snapshot(t, b.end, string(b.store.Dir))
			b.write(func(s *Session) {
				s.failAt(step, 1)
				_, err := b.set(s, rateOf(10))
				assert.ErrorIs(t, err, errRefused)
			})
			assert.Equal(t, before, labtest.Snapshot(t, b.end, string(b.store.Dir)))
		})
	}
}

func TestAPlanSaysWhatAChangeDoes(t *testing.T) {
	b := newBench(t)
	assert.Equal(t, Created, b.mustSet(rateOf(10)).Action)
	assert.Equal(t, Unchanged, b.mustSet(rateOf(10)).Action)
	assert.Equal(t, Updated, b.mustSet(rateOf(20)).Action)
	qdiscs, err := b.end.Netlink.QdiscList(b.end.Link())
	require.NoError(t, err)
	require.NoError(t, b.end.Netlink.QdiscDel(qdiscs[0]))
	assert.Equal(t, Repaired, b.mustSet(rateOf(20)).Action)
}

func TestAnUndoThatFailsIsReportedUntilItSucceeds(t *testing.T) {
	b := newBench(t)
	trial := rateOf(1)
	trial.Undo = &record.Undo{At: time.Now(), To: new(rateOf(10))}
	id := b.mustSet(trial).ID
	b.write(func(s *Session) {
		s.failAt("build", 1)
		require.NoError(t, s.Sweep())
	})
	assert.Contains(t, b.examine(id).Fault, "cannot be undone: "+errRefused.Error())

	b.write(func(s *Session) { require.NoError(t, s.Sweep()) })
	report := b.examine(id)
	assert.Empty(t, report.Fault)
	assert.True(t, report.Revision.Equal(new(rateOf(10))))
}

func TestATemporaryLimitGivesUpTheQueueAndEndsWithItsHolder(t *testing.T) {
	b := newBench(t)
	holder, release, err := b.store.Join("test")
	require.NoError(t, err)
	temporary := b
	temporary.store.Holder = holder
	id := temporary.mustSet(rateOf(5)).ID
	require.NotNil(t, b.examine(id).Revision.Part(record.QueuePart))

	lasting := b.mustSet(rateOf(10))
	assert.NotNil(t, lasting.Next.Part(record.QueuePart))
	report := b.examine(id)
	assert.Empty(t, report.Fault)
	assert.Nil(t, report.Revision.Part(record.QueuePart))

	release()
	// A child that another test is starting may still have the holder's file.
	require.Eventually(t, func() bool { return b.store.IsAbandoned(id) }, time.Minute, time.Millisecond)
	b.write(func(s *Session) { require.NoError(t, s.Sweep()) })
	ids, err := b.store.EveryID()
	require.NoError(t, err)
	assert.True(t, slices.Equal(ids, []record.ID{lasting.ID}), ids)
	assert.Empty(t, b.examine(lasting.ID).Fault)
}
