package demo

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/loader"
)

const (
	usualSlot    = 100 * time.Millisecond
	pingInterval = 50 * time.Millisecond
	// lastReply is the time left for the last ping to come back.
	lastReply = 300 * time.Millisecond

	firstPort    = 5001
	datagramSize = 1400
)

// sender is one flow: UDP at a rate, or else TCP.
type sender struct{ udpRate uint64 }

// play runs a scene's traffic under its limit.
func (s *stage) play(ctx context.Context, script script) (scene Scene, err error) {
	if script.limit == nil {
		return s.measure(ctx, script)
	}
	err = s.withLimit(ctx, *script.limit, func(limit loader.Status) (err error) {
		if script.line != nil {
			scene, err = s.measureLine(ctx, script, limit)
		} else {
			scene, err = s.measure(ctx, script)
		}
		if err == nil {
			scene.Flows, err = s.flows(limit)
		}
		return err
	})
	return scene, err
}

func (s *stage) measure(ctx context.Context, script script) (Scene, error) {
	slot := cmp.Or(script.slot, usualSlot)
	scene := Scene{Name: script.name, Command: s.command(script.limit), Slot: slot, Slots: make([]uint64, script.length/slot)}
	traffic, stop := context.WithCancel(ctx)
	defer stop()
	var senders errgroup.Group
	var meters []*lab.Meter
	start := time.Now()
	for i, sender := range script.senders {
		stream := Stream{Proto: "tcp", Port: uint16(firstPort + i), Offered: sender.udpRate}
		if sender.udpRate > 0 {
			stream.Proto = "udp"
		}
		meter, err := s.start(traffic, &senders, stream)
		if err != nil {
			stop()
			return scene, errors.Join(err, senders.Wait())
		}
		scene.Streams, meters = append(scene.Streams, stream), append(meters, meter)
	}
	// The scene lasts its length from when the last sender has started.
	settled, end := time.Now().Add(script.settle), time.Now().Add(script.length)
	defer time.AfterFunc(script.length+slot, stop).Stop()
	scene.Ping = s.ping(traffic, script.length-lastReply)
	if err := errors.Join(senders.Wait(), ctx.Err()); err != nil {
		return scene, err
	}
	for i, meter := range meters {
		scene.Streams[i].Received = uint64(meter.Rate(settled, end))
		for j, rate := range meter.Rates(start, start.Add(script.length), slot) {
			scene.Slots[j] += uint64(rate)
		}
	}
	return scene, nil
}

// start sends a stream until ctx ends, and returns the receiver's meter.
func (s *stage) start(ctx context.Context, senders *errgroup.Group, stream Stream) (*lab.Meter, error) {
	from, to := s.network.Sender, s.network.Receiver
	if stream.Offered == 0 {
		flow, err := lab.TCP{Port: stream.Port}.Start(ctx, from, to)
		if err != nil {
			return nil, err
		}
		senders.Go(flow.Wait)
		return flow.Meter, nil
	}
	sink, err := to.Listen(to.IPv4, stream.Port)
	if err != nil {
		return nil, err
	}
	senders.Go(func() error {
		defer sink.Close()
		_, err := lab.UDP{Size: datagramSize, Rate: float64(stream.Offered)}.Send(ctx, from, sink.Addr)
		return err
	})
	return sink.Meter, nil
}

// ping reports no answer at all as loss, since a policer may drop every request.
func (s *stage) ping(ctx context.Context, length time.Duration) Ping {
	pings, err := s.network.Sender.Ping(ctx, s.network.Receiver.IPv4, int(length/pingInterval), pingInterval)
	ping := Ping{Sent: pings.Sent, Lost: pings.Sent - len(pings.Times)}
	if err == nil {
		ping.Median = pings.Median()
	}
	return ping
}
