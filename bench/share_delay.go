package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

// timedStream is one UDP flow whose datagrams carry the time at which they were sent.
type timedStream struct {
	sink *lab.Sink
	stop func() (sent int)
}

func (t *trial) startTimed(n *lab.Network, port uint16, size, atOnce int, every time.Duration) timedStream {
	sink := t.sink(n.Receiver, port)
	var conn *net.UDPConn
	check(n.Sender.Do(func() (err error) {
		conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(sink.Addr))
		return err
	}))
	ctx, cancel := context.WithCancel(t.ctx)
	count := make(chan int, 1)
	t.background.Go(func() error {
		sent, payload, ticker := 0, make([]byte, size-payloadAt), time.NewTicker(every)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			for range atOnce {
				binary.BigEndian.PutUint64(payload, uint64(time.Now().UnixNano()))
				_, _ = conn.Write(payload) // one that the limiter refuses is lost
				sent++
			}
		}
		count <- sent
		return conn.Close()
	})
	return timedStream{sink, func() int { cancel(); return <-count }}
}

// delay is a quantile of the one-way delays, in milliseconds, of what was sent between two times.
func (s timedStream) delay(from, to time.Time, quantile float64) float64 {
	var delays []float64
	for _, arrival := range s.sink.Arrivals() {
		if sent := time.Unix(0, int64(arrival.Sequence)); sent.After(from) && sent.Before(to) {
			delays = append(delays, milliseconds(arrival.At.Sub(sent)))
		}
	}
	if len(delays) == 0 {
		check(errNotMeasured)
	}
	slices.Sort(delays)
	return delays[int(quantile*float64(len(delays)-1))]
}

func fairQueues(rate float64) []limiter {
	limiters := []limiter{nettb("--rate", bits(rate))}
	if hasCodel() {
		limiters = append(limiters, tc("htb with fq_codel", htbRoot+htbClass(1, rate)+"qdisc add dev DEV parent 1:1 fq_codel"))
	}
	return withCake(rate, "", limiters...)
}

// manyFlowsRow keeps an equal part of the rate above the call's 400 kbit/s.
func manyFlowsRow(count int, forwarded bool) row {
	rate := max(sharedRate(), float64(count)*0.6*mbit)
	return row{
		name: fmt.Sprintf("%d TCP and a call, no rule, %s, %s", count, pathName(forwarded), rateName(rate)), load: max(loadAt(rate), 0.25),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, forwarded)
			t.ready()
			start, call := time.Now(), t.startTimed(n, secondPort, 1000, 1, 20*time.Millisecond)
			t.sleep(500 * time.Millisecond)
			idle := call.delay(start, time.Now(), 0.5)
			meters := t.startTCP(n.Sender, n.Receiver, lab.TCP{}, count)
			t.sleep(settling)
			w := t.watchNow(n.Receiver, shortened(shareWindow, time.Second))
			sent := call.stop()
			t.sleep(500 * time.Millisecond)
			return sample{jain(w.shares(meters, rate)), call.delay(w.from, w.to, 0.95) - idle, float64(sent - call.sink.Count()), w.tcpRate() / rate}
		}, fairQueues(rate)...),
		show: func(s sample) string {
			return fmt.Sprintf("Jain %.3f, call %+.1f ms and %.0f lost, total %.1f%%", s[0], s[1], s[2], 100*s[3])
		},
		targets: []target{between("Jain at least 0.95", 0, 0.95, 1), between("call at most 5 ms later", 1, -5, 5), between("none lost", 2, 0, 0)},
	}
}

func orderRow(forwarded bool) row {
	rate := sharedRate() / 2
	return row{
		name: fmt.Sprintf("40 numbered UDP flows at twice the rate beside 8 TCP, %s, %s", pathName(forwarded), rateName(rate)), load: max(loadAt(3*rate), 0.25),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, forwarded)
			t.ready()
			sink := t.sink(n.Receiver, firstPort)
			flows(8).start(t, n, secondPort, rate)
			t.sendUDP(n.Sender, lab.UDP{Size: 1200, Rate: 2 * rate, Flows: 40}, sink.Addr)
			t.sleep(shortened(3*time.Second, time.Second))
			return sample{float64(sink.Reordered()), float64(sink.Count())}
		}, fairQueues(rate)...),
		show:    func(s sample) string { return fmt.Sprintf("%.0f of %.0f reordered", s[0], s[1]) },
		targets: []target{between("none reordered", 0, 0, 0)},
	}
}

type reportedDelays struct {
	Targets []struct {
		QueueDelay float64 `json:"queue_delay_ns"`
		Rules      []struct {
			QueueDelay float64 `json:"queue_delay_ns"`
		}
	}
}

// reportedDelayRow times a flow that asks for more than its part, beside 8 TCP flows.
func reportedDelayRow(isShare bool) row {
	const rate, readings = 4 * mbit, 9
	name, flags := "the target", ""
	if isShare {
		name, flags = "a share", "--weight 1"
	}
	return row{
		name: fmt.Sprintf("queue delay of %s in `stats`, forwarded, %s", name, rateName(rate)), load: 0.25,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			flows(8).start(t, n, secondPort, rate)
			stream := t.startTimed(n, firstPort, 1442, 4, 5*time.Millisecond)
			t.sleep(settling)
			start, reported := time.Now(), []float64{}
			for range readings {
				stats := decode[reportedDelays](t.nettb(n.RouterOut.Namespace, "stats", "--json")).Targets[0]
				if isShare {
					stats.QueueDelay = stats.Rules[0].QueueDelay
				}
				reported = append(reported, stats.QueueDelay/1e6)
				t.sleep(200 * time.Millisecond)
			}
			actual := stream.delay(start, time.Now(), 0.5)
			return sample{median(reported) / actual, median(reported), actual}
		}, withRules(rate, flags)),
		show:    func(s sample) string { return fmt.Sprintf("%.1f ms, and really %.1f", s[1], s[2]) },
		targets: []target{between("within a factor of 2", 0, 0.5, 2)},
	}
}

func policedPingRow() row {
	const rate, count = 10 * mbit, 100
	return row{
		name: "pings under `police` beside a flood, " + rateName(rate), load: 0.25,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			udpFlood.start(t, n, firstPort, rate)
			t.sleep(time.Second)
			pings := must(n.Sender.Ping(t.ctx, n.Receiver.IPv4, count, 23*time.Millisecond))
			return sample{float64(len(pings.Times)) / count}
		}, police(rate)),
		show: showShare, targets: []target{between("all answered", 0, 1, 1)},
	}
}
