package maps_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

func TestACallOutlastsARushOfNewFlows(t *testing.T) {
	r, bulk, call := newRig(t, "mode: shape, rate: 10mbit"), steady(frameOf(tcp4), 1514, 12e6), steady(frameOf(udp4), 200, 80e3)
	r.flood(time.Second, bulk, call)
	rush := stream{func(n int) []byte { return fromHost(byte(n), udp4, n) }, 300, 700 * time.Microsecond}
	outcomes := r.flood(time.Second, bulk, call, rush)
	require.Positive(t, countDelayed(outcomes[2]), "the rush wants more than the allowance")
	assert.Zero(t, countDelayed(outcomes[1]))
}

// While there is credit every flow is light, so only its pace tells a stream from a call.
func TestAStreamOnAnIdleLinkLeavesTheAllowanceAlone(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit", underHTB)
	r.flood(time.Second, steady(frameOf(udp4), 1000, 2e6))
	r.now -= time.Millisecond
	for range 15 {
		r.offer(fromHost(1, tcp4, 1), 3000)
	}
	assert.Positive(t, r.offer(frameOf(udp4), 1000).Delay, "it is in the bulk leaf")
}

func TestTCPStaysInTheBulkLeafOverAShortPause(t *testing.T) {
	for key, stays := range map[maps.FlowKey]bool{tcp4: true, udp4: false} {
		r, bulk := newRig(t, "mode: shape, rate: 10mbit", underHTB), steady(fromHost(1, udp4, 1), 1514, 12e6)
		r.offer(frameOf(key), 3000)
		r.flood(200*time.Millisecond, bulk)
		assert.Equal(t, stays, r.offer(frameOf(key), 300).Delay > 0, "%v", key)
	}
}

func TestAShareThatIsFullStillPassesSparsePackets(t *testing.T) {
	r := newRig(t, "rate: 10mbit, queue: 100ms, rules: [{name: r, proto: tcp, priority: low}]")
	streams := []stream{steady(frameOf(tcp4), 100, 800), steady(frameOf(udp4), 1514, 12e6)}
	for port := range 8 {
		streams = append(streams, steady(fromHost(1, tcp4, port), 3000, 1e6))
	}
	outcomes := r.flood(5*time.Second, streams...)[0]
	assert.Equal(t, len(outcomes), countPassed(outcomes))
}

// HTB keeps its own time, so TCP may send its next packet a little before the last one was due.
func TestAnOffloadedPacketMayFollowALittleEarlyUnderHTB(t *testing.T) {
	r, frame := newRig(t, "mode: shape, rate: 12112kbit, burst: 0, queue: 5ms", underHTB), frameOf(tcp4)
	offloaded := maps.Packet{Frame: frame, Length: uint32(len(frame) + 40*1448), SegmentSize: 1448}
	r.run(offloaded)
	r.now += r.run(offloaded).Delay - time.Millisecond
	assert.False(t, r.run(offloaded).Dropped)
}

func TestAFlowDoesNotWaitForTheDeparturesOfAnOldRate(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 8kbit, queue: 10s")
	r.drain(frameOf(udp4), 1000)
	r.set("mode: shape, rate: 8mbit, queue: 10s")
	assert.Less(t, r.offer(frameOf(udp4), 1000).Delay, time.Second)
}

func TestACrowdOfSubscribersLeavesRoomForAMinimum(t *testing.T) {
	subscribers, streams := []string{"addresses=10.1.0.1 down=9mbit min-down=500kbit"}, []stream{steady(to("10.1.0.1", 1), 3000, 400e3)}
	for i := range 200 {
		address := fmt.Sprint("10.1.1.", i)
		subscribers = append(subscribers, "addresses="+address+" down=9mbit")
		streams = append(streams, steady(to(address, 1), 3000, 40e3+float64(i)*100))
	}
	outcomes := since(newPlanRig(t, "rate: 4mbit", subscribers...).flood(6*time.Second, streams...)[0], 2*time.Second)
	assert.Equal(t, len(outcomes), countPassed(outcomes))
}

func TestAFlowStaysInATreesBulkLeafWhileTheQueueCouldHoldIt(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit", inATree)
	for range 150 {
		r.offer(frameOf(tcp4), 1514)
	}
	require.Less(t, r.offer(frameOf(udp4), 3000).Delay, 10*time.Millisecond)
	r.now += 100 * time.Millisecond
	assert.Positive(t, r.offer(frameOf(udp4), 300).Delay)
}

// Without fq only signals keep flows equal, and one with larger packets would get none.
func TestTwoOffloadedPacketsMayWaitOnlyAlone(t *testing.T) {
	frame := frameOf(tcp4)
	offloaded := maps.Packet{Frame: frame, Length: uint32(len(frame) + 40*1448), SegmentSize: 1448}
	drops := func(rivalBytes int) uint64 {
		r := newRig(t, "mode: shape, rate: 12112kbit", underHTB)
		r.run(offloaded)
		r.run(offloaded)
		for range 10 {
			if rivalBytes > 0 {
				r.offer(frameOf(udp4), rivalBytes)
			}
			r.run(offloaded)
			r.now += 40 * time.Millisecond // one packet's time
		}
		return r.flows()[tcp4].Dropped.Packets
	}
	assert.Zero(t, drops(0))
	assert.Positive(t, drops(1600))
}

func TestAFewSparsePacketsMayComeTogether(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit")
	r.flood(time.Second, steady(frameOf(tcp4), 1514, 12e6))
	for n := range 3 {
		assert.Zero(t, r.offer(frameOf(udp4), 100), "packet %d", n)
	}
}

func TestOnlyACallOverdrawsTheAllowance(t *testing.T) {
	ack := func(port int) []byte { return fromHost(1, tcp4, port) }
	for name, rival := range map[string]func(port int) stream{
		"ACKs":          func(port int) stream { return steady(ack(port), len(ack(port)), 60e3+float64(port)*100) },
		"dense streams": func(port int) stream { return steady(fromHost(1, udp4, port), 60, 100e3+float64(port)*100) },
	} {
		streams := []stream{steady(frameOf(udp4), 200, 80e3), steady(frameOf(tcp4), 1514, 4e6)}
		for port := range 20 {
			streams = append(streams, rival(port))
		}
		r := newRig(t, "mode: shape, rate: 4mbit")
		r.flood(time.Second, streams[:2]...)
		outcomes := r.flood(time.Second, streams...)
		require.Positive(t, countDelayed(outcomes[2]), "%s want more than the allowance", name)
		assert.Zero(t, countDelayed(outcomes[0]), "beside %s", name)
	}
}
