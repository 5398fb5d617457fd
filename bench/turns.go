package main

import (
	"context"
	"sync"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

// machine is held by the trial whose senders may run. Those who wait get it in order.
var machine = make(chan struct{}, 1)

// takingTurns lets all of a round's trials be set up side by side, for packetRate.
func takingTurns(r row) row {
	r.load = 1 / float64(len(r.entries))
	return r
}

const packetSenders = 2

// packetRate measures how many small packets a second two senders get through a limiter.
func packetRate(flows int) func(*trial, limiter) sample {
	return func(t *trial, l limiter) sample {
		n := t.limited(l, false)
		return t.packetRateInTurns(n, flows, func(sender int) func(int) []byte { return frames(n, smallFrame, sender, flows/packetSenders) })
	}
}

// packetRateInTurns sends each sender's frames flat out. A machine's speed drifts by more than
// limiters differ, so the trials of a round send in many short turns.
func (t *trial) packetRateInTurns(n *lab.Network, flows int, framesOf func(sender int) func(int) []byte) sample {
	const framesPerLook, turns, settling, turnLength = 64, 24, 3 * time.Millisecond, 12 * time.Millisecond
	var paused sync.RWMutex
	paused.Lock()
	defer func() { context.AfterFunc(t.ctx, paused.Unlock) }() // lets the senders see the end
	for sender := range packetSenders {
		frame := framesOf(sender)
		f := lab.Frames{Frame: func(i int) []byte {
			if i%framesPerLook == 0 {
				paused.RLock()
				defer paused.RUnlock()
			}
			return frame(i)
		}}
		t.background.Go(pinned(t.ctx, sender, func(ctx context.Context) (int, error) { return f.Send(ctx, n.Sender) }))
	}
	turn := func(before time.Duration) float64 {
		machine <- struct{}{}
		defer func() { <-machine }()
		paused.Unlock()
		defer paused.Lock()
		t.sleep(before)
		return t.watchNow(n.Receiver, turnLength).packetRate()
	}
	t.ready()
	turn(time.Duration(min(flows, manyFlowsTable)) * 3 * time.Microsecond) // fills the table
	var mean float64
	for range turns {
		mean += turn(settling) / turns
	}
	return sample{mean}
}
