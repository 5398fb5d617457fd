//go:build tools

package tools

import (
	"context"
	"net/netip"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// crowd is enough TCP flows to take most of a link that is not divided.
const crowd = 12

func (r *reader) sendMany(ctx context.Context, from *lab.End, tcp lab.TCP, count int) *lab.Meter {
	tcp.Meter = lab.NewMeter()
	_, err := tcp.StartMany(ctx, from, from.Peer, count)
	require.NoError(r, err)
	return tcp.Meter
}

// awaitRate waits for two seconds in which a meter shows a rate within bounds, and its rival some traffic.
func (r *reader) awaitRate(meter, rival *lab.Meter, least, most float64) {
	const window = 2 * time.Second
	time.Sleep(window + time.Second)
	assert.EventuallyWithT(r, func(c *assert.CollectT) {
		from, to := time.Now().Add(-window), time.Now()
		assert.InDelta(c, (least+most)/2, meter.Rate(from, to), (most-least)/2)
		assert.Positive(c, rival.Bytes(from, to))
	}, 30*time.Second, 100*time.Millisecond)
}

func (r *reader) rsyncYields() {
	limit := r.limits()[0]
	backup := r.sendMany(r.Context(), r.ends["eth0"], lab.TCP{Port: 873}, crowd)
	labtest.AwaitFloor(r, limit.Rate, backup)
	r.awaitRate(r.send(r.Context(), limit, 0), backup, 0.85*limit.Rate, 1.1*limit.Rate)
}

func (r *reader) callsGoFirst() {
	const expedited, callRate = 46, 3e6
	end := r.ends["eth0"]
	bulk, sink := r.sendMany(r.Context(), end, lab.TCP{}, crowd), labtest.Sink(r, end.Peer)
	ctx, stop := context.WithCancel(r.Context())
	sent := make(chan error)
	go func() {
		_, err := lab.UDP{Rate: callRate, DSCP: expedited}.Send(ctx, end, sink.Addr)
		sent <- err
	}()
	r.awaitRate(sink.Meter, bulk, 0.95*callRate, 1.1*callRate)
	stop()
	require.NoError(r, <-sent)
}

// sendAsFromAfar keeps TCP on the LAN from making the large packets that suit a round trip of
// microseconds. It stands in for traffic that crosses a line.
func (r *reader) sendAsFromAfar() {
	for _, end := range []*lab.End{r.ends["lan0"], r.ends["lan0"].Peer} {
		require.NoError(r, end.Sysctl("net/ipv4/tcp_tso_rtt_log", "0"))
	}
}

func (r *reader) devicesAreEqual() {
	r.sendAsFromAfar()
	router := r.ends["lan0"]
	busy := router.Peer.IPv4.Next()
	require.NoError(r, router.Peer.AddAddress(netip.PrefixFrom(busy, 24)))
	require.Len(r, r.limits(), 2)
	for _, limit := range r.limits() {
		ctx, stop := context.WithCancel(r.Context())
		from, tcp := router, lab.TCP{Destination: busy}
		if limit.Direction == "ingress" {
			from, tcp = router.Peer, lab.TCP{Source: busy}
		}
		r.awaitRate(r.send(ctx, limit, 0), r.sendMany(ctx, from, tcp, crowd), 0.4*limit.Rate, 0.6*limit.Rate)
		stop()
	}
}
