package line_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/line"
)

const (
	mbit, ms = 1e6, time.Millisecond
	up, down = 0, 1

	tick        = 20 * ms
	modemBuffer = 500 * ms
	least, most = 256e3, 100e9
)

// scenario is a line with a modem in each direction, and senders that fill what they are allowed.
type scenario struct {
	length time.Duration
	// capacity gives a direction's bits a second. It is nil for one with no traffic.
	capacity [2]func(time.Duration) float64
	// demand, if set, bounds what the senders offer.
	demand func(time.Duration) float64
	// start is the rate that was learnt, if any.
	start float64
	hosts int
	// elsewhere is a delay on one host's path that is not in the line.
	elsewhere func(host int, at time.Duration, rate float64) time.Duration
	// jitter is each packet's own on the way out. orderedJitter is on the way back, where none overtakes.
	jitter, orderedJitter time.Duration
	// isUDP has only probes give round trips, and the hosts' clocks tick at farTick, or each millisecond.
	isUDP       bool
	farTick     time.Duration
	hasNoClocks bool
}

// moment is one millisecond of one direction.
type moment struct {
	rate, delivered, capacity float64
	queue                     time.Duration
}

type outcome struct {
	moments [2][]moment
	probes  []time.Duration
}

type direction struct {
	follower       *line.Follower
	rate, wanted   float64
	backlog, bytes float64
	samples        []line.Sample
}

// packet is a timed one, which is answered once it is through the upload's queue.
type packet struct {
	host            int
	sent, answered  time.Duration
	arrives         time.Duration
	isProbe, isBack bool
}

func address(host int) netip.Addr { return netip.AddrFrom4([4]byte{10, 1, byte(host), 1}) }

const pathRTT, began = 20 * ms, time.Minute

// simulation is a scenario under way.
type simulation struct {
	scenario
	outcome
	random    *rand.Rand
	both      [2]direction
	flying    []packet
	nextProbe time.Duration
	// heldUntil is when the last packet on the way back gets out of its jitter.
	heldUntil time.Duration
}

func (s scenario) play(seed uint64) outcome {
	s.hosts = max(s.hosts, 1)
	sim := &simulation{scenario: s, random: rand.New(rand.NewPCG(seed, 1))}
	for d := range sim.both {
		rate := cmp.Or(s.start, 100*mbit)
		sim.both[d] = direction{follower: line.NewFollower(d == down, least, most, rate, s.start != 0), rate: rate, wanted: rate}
	}
	for now := time.Duration(0); now < s.length; now += ms {
		var queue [2]time.Duration
		isBusy, isGone := false, false
		for d := range sim.both {
			if s.capacity[d] != nil {
				m := s.carry(d, &sim.both[d], sim.moments[d], now)
				sim.moments[d], isBusy, isGone = append(sim.moments[d], m), isBusy || m.delivered > 0, m.capacity == 0
				queue[d] = m.queue + time.Duration(sim.random.Float64()*8*1514/max(m.capacity, least)*1e9)
			}
		}
		if !isGone {
			sim.send(now, queue[up], isBusy)
		}
		if s.orderedJitter != 0 && sim.random.Float64() < (sim.both[down].rate+sim.both[up].rate/2)/(8*1514)*ms.Seconds() {
			sim.heldUntil = max(sim.heldUntil, now+time.Duration(sim.random.Int64N(int64(2*s.orderedJitter))))
		}
		if now > 6*time.Second {
			queue[down] += max(0, sim.heldUntil-now)
		}
		sim.answer(now, queue[down])
		for d := range sim.both {
			if s.capacity[d] != nil && now%tick == 0 {
				sim.both[d].step(began + now)
			}
		}
	}
	return sim.outcome
}

// send times a packet of the traffic now and then, and sends the probes that are due.
func (s *simulation) send(now, queue time.Duration, isBusy bool) {
	send := func(host int, isProbe bool) {
		way := queue + pathRTT/2 + time.Duration(s.random.Int64N(int64(2*s.jitter+1)))
		if s.elsewhere != nil {
			way += s.elsewhere(host, now, s.both[up].rate)
		}
		s.flying = append(s.flying, packet{host: host, sent: now, answered: now + way, isProbe: isProbe})
	}
	if isBusy && !s.isUDP && s.random.IntN(8) == 0 {
		send(s.random.IntN(s.hosts), false)
	}
	for _, d := range s.both {
		if gap := d.follower.ProbeGap(); gap != 0 && now >= s.nextProbe {
			send(len(s.probes)%s.hosts, true)
			s.probes, s.nextProbe = append(s.probes, now), now+gap
		}
	}
}

// answer sends packets back through the download's queue, and hands both directions those that arrive.
func (s *simulation) answer(now, queue time.Duration) {
	for i := range s.flying {
		if p := &s.flying[i]; !p.isBack && p.answered <= now {
			p.isBack, p.arrives = true, p.answered+pathRTT/2+queue
		}
	}
	s.flying = slices.DeleteFunc(s.flying, func(p packet) bool {
		if !p.isBack || p.arrives > now {
			return false
		}
		sample := line.Sample{At: began + p.arrives, RTT: p.arrives - p.sent, Host: address(p.host), IsProbe: p.isProbe}
		if !s.hasNoClocks {
			sample.Clock, sample.FarTime = uint32(1+p.host), uint32(p.answered/cmp.Or(s.farTick, ms))
		}
		for d := range s.both {
			s.both[d].samples = append(s.both[d].samples, sample)
		}
		return true
	})
}

func (d *direction) step(now time.Duration) {
	frames := float64(int(d.bytes / 1514))
	d.rate = d.wanted // which has taken a tick to set
	count := line.Count{At: now, Bytes: frames * 1514, Packets: frames}
	rate := d.follower.Step(line.Reading{Count: count, Samples: d.samples, Trusted: []netip.Addr{address(0)}})
	d.follower.Crowded() // the service asks after each step
	if d.samples = nil; line.IsWorthSetting(d.rate, rate) {
		d.wanted = rate
	}
}

// carry plays one millisecond. A download's senders hear of a rate a round trip late.
func (s scenario) carry(which int, d *direction, past []moment, now time.Duration) moment {
	capacity, offered := s.capacity[which](now), d.rate
	if which == down && len(past) > 20 {
		offered = past[len(past)-20].rate
	}
	if s.demand != nil {
		offered = min(offered, s.demand(now))
	}
	step := ms.Seconds()
	sent := min(offered*step, max(0, capacity*(modemBuffer.Seconds()+step)-d.backlog))
	delivered := min(d.backlog+sent, capacity*step)
	d.backlog += sent - delivered
	if which == down {
		sent = delivered
	}
	d.bytes += sent / 8
	return moment{d.rate, delivered / step, capacity, time.Duration(d.backlog / max(capacity, least) * 1e9)}
}

type moments []moment

func (o outcome) of(direction int, from, to time.Duration) moments {
	return o.moments[direction][from/ms : to/ms]
}

func (all moments) use() float64 {
	var delivered, capacity float64
	for _, m := range all {
		delivered, capacity = delivered+m.delivered, capacity+m.capacity
	}
	return delivered / capacity
}

func (all moments) queue(quantile float64) time.Duration {
	queues := make([]time.Duration, len(all))
	for i, m := range all {
		queues[i] = m.queue
	}
	slices.Sort(queues)
	return queues[int(quantile*float64(len(queues)-1))]
}

func (all moments) rates() (lowest, highest float64) {
	byRate := func(a, b moment) int { return cmp.Compare(a.rate, b.rate) }
	return slices.MinFunc(all, byRate).rate, slices.MaxFunc(all, byRate).rate
}

// String shows the course of a run, which is long, if NETTB_TRACE is set.
func (all moments) String() (text string) {
	for i := 0; i < len(all) && os.Getenv("NETTB_TRACE") != ""; i += 100 {
		text += fmt.Sprintf("\n%5.1f s: line %6.2f, rate %6.2f, queue %s", float64(i)/1000, all[i].capacity/mbit, all[i].rate/mbit, all[i].queue.Round(ms))
	}
	return text
}
