// Package released tests that today's build takes over what the released build, commit f707a37,
// has set. This file holds the steps, which test/containers also runs on a container.
package released

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const (
	// Rate, in bits a second, and Burst, in bytes, are what every Path must be held to at first.
	Rate, Burst = 400_000, 10_000
	// raisedRate is so high that half of it is more than Rate lets through.
	raisedRate = 4 * Rate

	frameBytes = 1000
	// The flow from quietPort sends only before the takeover, and the load comes from later ports.
	quietPort, quietPackets = 4000, 5
)

// Path is UDP traffic that one bucket holds to Rate.
type Path struct {
	From, To *lab.End
	Port     uint16
	// Limit selects the limit, as in "eth0 --ingress". Rule is the one that counts just this traffic.
	Limit, Rule string
	// RateFlag is how `set` names the bucket's rate, as in "--rule web --flow-rate".
	RateFlag string
}

// Scene is a state folder in which the released build has set limits.
type Scene struct {
	// Nettb runs today's build.
	Nettb *labtest.Runner
	Paths []Path
	// Clear removes all the limits with today's build.
	Clear func()
	// Ends are the interfaces that must be left as Before has them, which is from before the limits.
	Ends   []*lab.End
	Before []Traces
}

// TakeOver runs a subtest for each thing that today's build may be the first to do to a scene.
func TakeOver(t *testing.T, newScene func(*testing.T) Scene) {
	t.Run("read and upgrade under load", func(t *testing.T) {
		s := enter(t, newScene)
		s.assertReadsAsReleased()
		s.upgradeUnderLoad()
		s.change()
		s.clear()
	})
	t.Run("change", func(t *testing.T) {
		s := enter(t, newScene)
		s.change()
		s.clear()
	})
	t.Run("clear", func(t *testing.T) { enter(t, newScene).clear() })
}

type takeover struct {
	Scene
	t     *testing.T
	sinks []*lab.Sink
	// offered counts each path's datagrams.
	offered []int
}

// enter makes a scene, and gives each path a flow that then stays quiet.
func enter(t *testing.T, newScene func(*testing.T) Scene) *takeover {
	s := &takeover{Scene: newScene(t), t: t}
	for _, path := range s.Paths {
		sink, err := path.To.Listen(path.To.IPv4, path.Port)
		require.NoError(t, err)
		t.Cleanup(sink.Close)
		s.sinks, s.offered = append(s.sinks, sink), append(s.offered, quietPackets)
		_, err = lab.UDP{Count: quietPackets, SourcePort: quietPort}.Send(t.Context(), path.From, sink.Addr)
		require.NoError(t, err)
		servetest.Await(t, "the quiet flow", func() bool { return sink.Count() == quietPackets })
	}
	return s
}

// underLoad offers each path one and a half times a rate, in two flows, while work runs.
func (s *takeover) underLoad(rate float64, work func()) {
	ctx, stop := context.WithCancel(s.t.Context())
	var senders errgroup.Group
	defer func() {
		stop()
		require.NoError(s.t, senders.Wait())
	}()
	for i, path := range s.Paths {
		senders.Go(func() error {
			sent, err := lab.UDP{Rate: 1.5 * rate, Flows: 2, SourcePort: uint16(quietPort + 10*(i+1))}.Send(ctx, path.From, s.sinks[i].Addr)
			s.offered[i] += sent
			return err
		})
	}
	work()
}

func (s *takeover) awaitFloors(rate float64) {
	s.t.Helper()
	var meters []*lab.Meter
	for _, sink := range s.sinks {
		meters = append(meters, sink.Meter)
	}
	labtest.AwaitFloorOfEach(s.t, rate, meters...)
}

func (s *takeover) upgradeUnderLoad() {
	exported, start := s.Nettb.Must("export").Stdout, time.Now()
	var before []flow
	s.underLoad(Rate, func() {
		s.awaitFloors(Rate)
		before = s.flows()
		s.Nettb.Must("upgrade")
		s.awaitFloors(Rate)
	})
	for i, sink := range s.sinks {
		arrived := float64(sink.Total() - quietPackets*frameBytes)
		// A bucket refills between the copy of its clock and the switch, however long a busy machine takes for that.
		assert.LessOrEqual(s.t, arrived, Rate/8*time.Since(start).Seconds()+2*Burst+3*frameBytes, "path %d", i)
	}
	s.assertKept(before)
	s.assertEnforced()
	assert.Equal(s.t, exported, s.Nettb.Must("export").Stdout)
	assert.False(s.t, labtest.JSON[struct{ Changed bool }](s.Nettb, "upgrade").Changed)
}

func (s *takeover) change() {
	before := s.flows()
	for _, path := range s.Paths {
		s.Nettb.Must(strings.Fields("set " + path.Limit + " " + path.RateFlag + " " + strconv.Itoa(raisedRate) + "bit")...)
	}
	s.underLoad(raisedRate, func() { s.awaitFloors(raisedRate) })
	s.assertKept(before)
	s.assertEnforced()
}

func (s *takeover) clear() {
	s.Clear()
	assert.Equal(s.t, s.Before, Snapshot(s.t, s.Nettb.StateDir, s.Ends...))
}

// Traces are all that limits can leave on an interface, in its namespace and in a state folder.
type Traces struct {
	labtest.Traces
	Interfaces int
}

// Snapshot returns the Traces of each end.
func Snapshot(t *testing.T, stateDir string, ends ...*lab.End) (all []Traces) {
	t.Helper()
	for _, end := range ends {
		links, err := end.Netlink.LinkList()
		require.NoError(t, err)
		all = append(all, Traces{labtest.Snapshot(t, end, stateDir), len(links)})
	}
	return all
}
