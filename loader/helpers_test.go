package loader_test

import (
	"context"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	patience, poll = 30 * time.Second, 5 * time.Millisecond

	frameBytes = 1000 // what lab.UDP sends by default
	// largestPacket is an offloaded packet on the wire.
	largestPacket = 70 << 10
)

// subject is one direction of one target, and a loader that acts from a namespace.
type subject struct {
	*loader.Loader
	t         *testing.T
	from      *lab.Namespace
	target    policy.Target
	direction policy.Direction
}

func egressOf(t *testing.T, end *lab.End) subject {
	return subject{
		Loader: loader.New(loader.Options{StateDir: labtest.StateDir(t), DataDir: labtest.DataDir(t)}),
		t:      t, from: end.Namespace, target: policy.Target{Interface: end.Name}, direction: policy.Egress,
	}
}

func (s subject) ingress() subject {
	s.direction = policy.Ingress
	return s
}

// limitOf reads settings like "rate=1mbit". After "rule=NAME" they are that rule's.
func limitOf(t *testing.T, settings string) (limit policy.Limit) {
	t.Helper()
	set := limit.Set
	for setting := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if key == "rule" {
			limit.Rules = append(limit.Rules, policy.Rule{Name: value})
			set = limit.Rules[len(limit.Rules)-1].Set
			continue
		}
		require.NoError(t, set(key, value))
	}
	return limit
}

func (s subject) try(settings string) (changes []loader.Change, err error) {
	request := loader.Request{Target: s.target, Direction: s.direction, Edit: loader.Replace(limitOf(s.t, settings))}
	err = s.from.Do(func() error {
		changes, err = s.Apply(s.t.Context(), []loader.Request{request}, loader.ApplyOptions{})
		return err
	})
	return changes, err
}

func (s subject) set(settings string) loader.Change {
	s.t.Helper()
	changes, err := s.try(settings)
	require.NoError(s.t, err)
	require.Len(s.t, changes, 1)
	return changes[0]
}

func (s subject) listed() (found []loader.Status) {
	s.t.Helper()
	require.NoError(s.t, s.from.Do(func() error {
		all, err := s.Status(s.t.Context(), s.target)
		for _, status := range all {
			if status.Direction == s.direction {
				found = append(found, status)
			}
		}
		return err
	}))
	return found
}

func (s subject) status() loader.Status {
	s.t.Helper()
	found := s.listed()
	require.Len(s.t, found, 1)
	return found[0]
}

func (s subject) requireState(want loader.State) loader.Status {
	s.t.Helper()
	status := s.status()
	require.Equal(s.t, want, status.State, status.Reason)
	return status
}

func (s subject) stats() loader.Stats {
	s.t.Helper()
	stats, err := s.Stats(s.status())
	require.NoError(s.t, err)
	return stats
}

func (s subject) clear() {
	s.t.Helper()
	status := s.status()
	require.NoError(s.t, s.from.Do(func() error {
		_, err := s.Clear(s.t.Context(), status)
		return err
	}))
}

// await polls on the test's own goroutine, so that the condition may fail the test.
func await(t *testing.T, what string, isReady func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !isReady(); time.Sleep(poll) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until %s", what)
	}
}

// drain waits until all that the limit has passed is in the sinks, or was dropped later.
func (s subject) drain(sinks ...*lab.Sink) (stats loader.Stats) {
	s.t.Helper()
	await(s.t, "all that passed has arrived", func() bool {
		stats = s.stats()
		accounted := stats.DroppedLater.Packets
		for _, sink := range sinks {
			accounted += uint64(sink.Count())
		}
		return accounted >= stats.Passed.Packets
	})
	return stats
}

func listen(t *testing.T, end *lab.End, addr netip.Addr) *lab.Sink {
	t.Helper()
	sink, err := end.Listen(addr, 0)
	require.NoError(t, err)
	t.Cleanup(sink.Close)
	return sink
}

func send(t *testing.T, udp lab.UDP, from *lab.End, to *lab.Sink) {
	t.Helper()
	_, err := udp.Send(t.Context(), from, to.Addr)
	require.NoError(t, err)
}

// stream sends in the background until stop, which returns how many datagrams were offered.
func stream(t *testing.T, udp lab.UDP, from *lab.End, to *lab.Sink) (stop func() uint64) {
	ctx, cancel := context.WithCancel(t.Context())
	offered := make(chan int, 1)
	go func() {
		count, err := udp.Send(ctx, from, to.Addr)
		assert.NoError(t, err)
		offered <- count
		close(offered)
	}()
	stop = func() uint64 {
		cancel()
		return uint64(<-offered)
	}
	t.Cleanup(func() { stop() })
	return stop
}

// awaitFloor waits until the sinks together get half of the bucket's rate.
func awaitFloor(t *testing.T, bucket policy.ResolvedBucket, sinks ...*lab.Sink) {
	t.Helper()
	var meters []*lab.Meter
	for _, sink := range sinks {
		meters = append(meters, sink.Meter)
	}
	labtest.AwaitFloor(t, float64(bucket.Rate.PerSecond), meters...)
}

// assertReaches offers twice the bucket's rate until half of it arrives.
func assertReaches(t *testing.T, bucket policy.ResolvedBucket, from *lab.End, to *lab.Sink) {
	t.Helper()
	defer stream(t, lab.UDP{Rate: 2 * float64(bucket.Rate.PerSecond)}, from, to)()
	awaitFloor(t, bucket, to)
}

// assertTCPKeepsTo checks both the floor and the bound of one flow, and returns the bytes that arrived.
func assertTCPKeepsTo(t *testing.T, bucket policy.ResolvedBucket, tcp lab.TCP, from, to *lab.End) int64 {
	t.Helper()
	ahead := int64(bucket.Burst.Tokens(bucket.Rate)) + 2*largestPacket
	return labtest.AssertTCPKeepsTo(t, float64(bucket.Rate.PerSecond), ahead, tcp, [2]*lab.End{from, to})
}

// allowance is the most bytes that a bucket lets out in the time since start, a last packet aside.
func allowance(bucket policy.ResolvedBucket, start time.Time) int64 {
	return int64(float64(bucket.Rate.PerSecond)/8*time.Since(start).Seconds()) + int64(bucket.Burst.Tokens(bucket.Rate))
}
