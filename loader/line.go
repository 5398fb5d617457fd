package loader

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/wire"
	"github.com/nettb/nettb/internal/line"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// ErrLineChanged means that a Line's limit has been changed or removed. Open it again.
var ErrLineChanged = enforce.ErrOvertaken

// Lines lists the ids of the limits that measure round trips.
func (l *Loader) Lines() (ids []string, err error) {
	records, err := l.store.All()
	for _, rec := range records {
		if part.LatencyFolder(rec.Latest()) != "" {
			ids = append(ids, string(rec.ID))
		}
	}
	return ids, err
}

// Line is the kernel's side of following one direction of a line. While it is open, round trips
// leave out the wait in HTB too, and the limit's network namespace cannot end. It is for one goroutine.
type Line struct {
	record.Header
	Limit policy.Limit

	loader   *Loader
	id       record.ID
	rev      *record.Revision
	latency  *maps.Latency
	counters *maps.Set
	taps     []wire.Socket
}

// OpenLine opens one of the limits that Lines lists.
func (l *Loader) OpenLine(ctx context.Context, id string) (_ *Line, err error) {
	rec := l.store.Load(record.ID(id))
	if rec.IsUnfinished() && !l.store.IsLocked() {
		return nil, cmp.Or(l.write(ctx, (*enforce.Session).RecoverUnfinished), ErrLineChanged)
	}
	if rec.IsUnfinished() || part.LatencyFolder(rec.Current) == "" {
		return nil, ErrLineChanged
	}
	n := &Line{Header: rec.Header, Limit: rec.Current.Limit, loader: l, id: rec.ID, rev: rec.Current}
	if n.latency, err = part.OpenLatency(l.store.PinsOf(n.id), n.rev); err == nil {
		n.counters, err = part.OpenMaps(l.store.PinsOf(n.id), n.rev)
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Tap opens the packet sockets. Without them an upload has no count, and its round trips include its own queue.
func (n *Line) Tap(ctx context.Context) error {
	filter, err := n.latency.LoadTap()
	if err != nil {
		return err
	}
	defer filter.Close()
	return n.eachDevice(ctx, func(device netdev.Device) error {
		tap, err := wire.Tap(device, filter)
		if err == nil {
			n.taps = append(n.taps, tap)
		}
		return err
	})
}

func (n *Line) eachDevice(ctx context.Context, use func(netdev.Device) error) error {
	return n.loader.read(ctx, func(s *enforce.Session) error {
		sides := s.SidesOf(n.rev.Hooks)
		if len(sides) == 0 {
			return ErrAbsent
		}
		for _, side := range sides {
			if err := use(side.Device); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close lets go of all that it has open.
func (n *Line) Close() {
	for _, tap := range n.taps {
		tap.Close()
	}
	if n.latency != nil {
		_ = n.latency.Close()
	}
	if n.counters != nil {
		_ = n.counters.Close()
	}
}

// Check fails with ErrLineChanged, or with ErrAbsent if the interfaces are out of reach.
func (n *Line) Check(ctx context.Context) error {
	if rev := n.loader.store.Load(n.id).Latest(); rev == nil || rev.Serial != n.rev.Serial || rev.Part(record.ProgramPart) == nil ||
		rev.Part(record.ProgramPart).Program.ID != n.rev.Part(record.ProgramPart).Program.ID {
		return ErrLineChanged
	}
	return n.eachDevice(ctx, func(netdev.Device) error { return nil })
}

// Rate returns the bits a second that are in force, or 0 if the target has no such rate.
func (n *Line) Rate() uint64 {
	if rate := n.Limit.Shared.Rate; !rate.Follows() && !rate.Packets {
		return rate.PerSecond
	}
	return n.rev.Line.Rate
}

// SetRate moves a rate that follows the line.
func (n *Line) SetRate(ctx context.Context, bitsPerSecond uint64) error {
	if !n.loader.store.Load(n.id).Exists() {
		return ErrLineChanged // and taking the lock would make a state folder that has been removed
	}
	return enforce.Write(ctx, n.loader.store, n.loader.engine, func(s *enforce.Session) error {
		rev, err := s.SetLineRate(n.id, n.rev.Serial, bitsPerSecond)
		if err != nil {
			return err
		}
		if part.LatencyFolder(rev) != part.LatencyFolder(n.rev) {
			return ErrLineChanged // it was broken, and has been made anew
		}
		n.rev = rev
		return nil
	})
}

// Learnt returns the rate that Learn has last stored for this target, or 0.
func (n *Line) Learnt() uint64 { return n.rev.Line.Learnt(n.Header) }

// Learn stores the rate to start from after a reboot.
func (n *Line) Learn(bitsPerSecond uint64) error { return n.rev.Line.Learn(n.Header, bitsPerSecond) }

// arrives reports whether the limit's packets come from beyond the interface.
func arrives(rev *record.Revision) bool { return rev.Hooks[0].Side == policy.Ingress }

// IsDownload reports whether the limit's packets have crossed the line when it meets them.
func (n *Line) IsDownload() bool { return arrives(n.rev) }

// Read returns all that has crossed the line in the limit's direction, and the new round trips.
func (n *Line) Read() (crossed maps.Count, samples []line.Sample, err error) {
	trips, err := n.latency.TakeRoundTrips()
	for _, trip := range trips {
		samples = append(samples, line.Sample(trip))
	}
	if n.IsDownload() {
		totals, failure := n.counters.Total()
		return totals.Passed.Plus(totals.Dropped), samples, errors.Join(err, failure)
	}
	totals, failure := n.latency.Totals()
	return totals.Left, samples, errors.Join(err, failure)
}

// BytesByHost returns what the flows that have sent within a span have passed in all, by their far host.
func (n *Line) BytesByHost(span time.Duration) (map[netip.Addr]uint64, error) {
	bytes, since := map[netip.Addr]uint64{}, maps.Now()-span
	report := enforce.Report{Record: record.Record{ID: n.id}, Revision: n.rev}
	return bytes, report.WithMaps(n.loader.store, func(set *maps.Set, _ *record.Revision, config maps.Config) error {
		flows, err := set.Flows(config)
		for _, flow := range flows {
			far := flow.Dst
			if n.IsDownload() {
				far = flow.Src
			}
			if flow.SeenAt >= since && flow.HasPorts {
				bytes[far] += flow.Passed.Bytes
			}
		}
		return err
	})
}

// Pinger opens a socket for probes to a host. Their answers come to Read.
func (n *Line) Pinger(ctx context.Context, host netip.Addr) (pinger *wire.Pinger, err error) {
	err = n.eachDevice(ctx, func(device netdev.Device) (err error) {
		pinger, err = wire.NewPinger(device, host)
		return err
	})
	return pinger, err
}

// Report leaves what the caller has found for Status.
func (n *Line) Report(report maps.LineReport) error { return n.latency.WriteReport(report) }
