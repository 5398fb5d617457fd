package model

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/policy"
)

const (
	sequenceLength = 30
	shrinkTime     = 2 * time.Minute
)

// TestCombinations plays a few fixed seeds. NETTB_MODEL_SEED names one other, and NETTB_MODEL_TIME,
// such as 20m, plays new ones for that long.
func TestCombinations(t *testing.T) {
	queueing := policy.Queueing{Qdisc: policy.HTB}
	if labtest.HasFQ(t) {
		queueing.Qdisc = policy.FQ
	}
	if text := os.Getenv("NETTB_MODEL_SEED"); text != "" {
		seed, err := strconv.ParseUint(text, 10, 64)
		require.NoError(t, err)
		playSeed(t, queueing, seed)
		return
	}
	if text := os.Getenv("NETTB_MODEL_TIME"); text != "" {
		span, err := time.ParseDuration(text)
		require.NoError(t, err)
		playNewSeeds(t, queueing, time.Now().Add(span))
		return
	}
	seeds := []uint64{0, 2, 5, 13} // an odd one is for counts, and these have renames and a move to another file
	if labtest.Emulated() {
		seeds = seeds[:1]
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			playSeed(t, queueing, seed)
		})
	}
}

// playNewSeeds plays two at a time, as much of a sequence's time goes in waiting.
func playNewSeeds(t *testing.T, queueing policy.Queueing, end time.Time) {
	for player := range 2 {
		t.Run(fmt.Sprint("player ", player), func(t *testing.T) {
			t.Parallel()
			played := 0
			for ; time.Now().Before(end) && !t.Failed(); played++ {
				playSeed(t, queueing, rand.Uint64N(1e9))
			}
			t.Logf("played %d sequences of %d actions", played, sequenceLength)
		})
	}
}

func playSeed(t *testing.T, queueing policy.Queueing, seed uint64) {
	actions := dice{rand.New(rand.NewPCG(seed, 0)), seed%2 == 1}.actions(queueing, sequenceLength)
	played, fault := play(t, queueing, actions)
	if fault == nil {
		return
	}
	t.Errorf("NETTB_MODEL_SEED=%d fails after\n%s\n%v", seed, describeAll(played), fault)
	deadline := time.Now().Add(shrinkTime)
	for size := len(played) / 2; size > 0; size /= 2 {
		for from := 0; from+size < len(played) && time.Now().Before(deadline); {
			if fewer, again := play(t, queueing, slices.Delete(slices.Clone(played), from, from+size)); again != nil {
				played, fault = fewer, again
			} else {
				from += size
			}
		}
	}
	t.Errorf("NETTB_MODEL_SEED=%d shrinks to\n%s\n%v", seed, describeAll(played), fault)
}

// play takes a new world through the actions, and returns those up to the first fault.
func play(t *testing.T, queueing policy.Queueing, actions []action) (played []action, fault error) {
	t.Run("world", func(t *testing.T) {
		w := newWorld(t, queueing)
		for _, a := range actions {
			if a.skips != nil && a.skips(w.model) {
				continue
			}
			if played, fault = append(played, a), w.step(a); fault != nil {
				return
			}
		}
	})
	return played, fault
}

func (w *world) step(a action) error {
	objection := w.attempt(a.change)
	switch err := a.play(w); {
	case err == nil && objection != nil:
		return fmt.Errorf("nettb accepts it, although: %w", objection)
	case err != nil && (objection == nil || !errors.As(err, new(refusal))):
		return err
	}
	w.settle()
	w.followMoves()
	return w.compare()
}
