package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/wire"
	"github.com/nettb/nettb/internal/line"
	"github.com/nettb/nettb/loader"
	bpfmaps "github.com/nettb/nettb/maps"
)

const (
	surveyEvery = time.Second
	// So many hosts are probed at a time, in turn.
	probedHosts = 2
	// A host that leaves so many probes in a row unanswered, over this span, makes way for another.
	mostUnanswered, longestSilence = 8, 3 * time.Second
	// Every so many probes ask for the time, until the host has told it once.
	timeRequestEvery = 4
)

// hosts knows which far hosts have most of a line's traffic, and probes them.
type hosts struct {
	line *loader.Line

	surveyedAt time.Duration
	bytes      map[netip.Addr]uint64
	// busiest is sorted by the bytes since the survey before. The first hasMost if that is half of all.
	busiest []netip.Addr
	hasMost bool

	isProbing bool
	probed    []*probed
	silent    []netip.Addr
	nextAt    time.Duration
}

type probed struct {
	*wire.Pinger
	host       netip.Addr
	unanswered int
	answeredAt time.Duration
	sent       int
	tellsTime  bool
}

// survey reads the flows, if that is due.
func (h *hosts) survey(now time.Duration) error {
	if now-h.surveyedAt < surveyEvery {
		return nil
	}
	h.surveyedAt = now
	bytes, err := h.line.BytesByHost(surveyEvery)
	grown, all := map[netip.Addr]uint64{}, uint64(0)
	for host, sum := range bytes {
		if sum >= h.bytes[host] { // otherwise some of its flows have ended
			sum -= h.bytes[host]
		}
		if all += sum; host.IsGlobalUnicast() {
			grown[host] = sum
		}
	}
	h.bytes, h.busiest = bytes, slices.SortedFunc(maps.Keys(grown), func(a, b netip.Addr) int { return cmp.Compare(grown[b], grown[a]) })
	h.hasMost = len(h.busiest) > 0 && 2*grown[h.busiest[0]] >= all
	return err
}

// trusted returns the hosts that may speak for the line alone: those that the user has named, and one
// that has most of the traffic, and so would mainly hold itself back by a lie.
func (h *hosts) trusted() []netip.Addr {
	if h.hasMost {
		return append(slices.Clone(h.line.Limit.Probes.Hosts), h.busiest[0])
	}
	return h.line.Limit.Probes.Hosts
}

// until shortens a pause so that the next probe is on time.
func (h *hosts) until(pause time.Duration) time.Duration {
	if left := h.nextAt - bpfmaps.Now(); h.isProbing && left < pause {
		return max(left, pause/2)
	}
	return pause
}

// probe sends one if it is due. With no gap, none is needed.
func (h *hosts) probe(ctx context.Context, gap time.Duration, samples []line.Sample) error {
	now := bpfmaps.Now()
	for _, sample := range samples {
		if i := h.indexOf(sample.Host); i >= 0 && sample.IsProbe {
			p := h.probed[i]
			p.unanswered, p.answeredAt, p.tellsTime = 0, now, p.tellsTime || sample.Clock != 0
		}
	}
	if h.isProbing = gap != 0 && !h.line.Limit.Probes.IsOff; !h.isProbing || now < h.nextAt {
		return nil
	}
	h.nextAt = now + gap
	if err := h.choose(ctx, now); err != nil || len(h.probed) == 0 {
		return err
	}
	p := h.probed[0]
	h.probed, p.sent, p.unanswered = append(h.probed[1:], p), p.sent+1, p.unanswered+1
	// A full queue or the host's firewall may refuse a probe. It then goes unanswered.
	err := p.Send(p.tellsTime || p.sent%timeRequestEvery == 0)
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EPERM) {
		return nil
	}
	return err
}

func (h *hosts) indexOf(host netip.Addr) int {
	return slices.IndexFunc(h.probed, func(p *probed) bool { return p.host == host })
}

// choose keeps the hosts that answer and still have traffic, and fills up with the busiest others.
func (h *hosts) choose(ctx context.Context, now time.Duration) error {
	candidates := h.line.Limit.Probes.Hosts
	if len(candidates) == 0 {
		candidates = h.busiest
	}
	h.probed = slices.DeleteFunc(h.probed, func(p *probed) bool {
		isSilent := p.unanswered >= mostUnanswered && now-p.answeredAt > longestSilence
		if isSilent {
			h.silent = append(h.silent, p.host)
		}
		isDone := isSilent || !slices.Contains(candidates, p.host)
		if isDone {
			p.Close()
		}
		return isDone
	})
	// If all are silent, the line may have been away.
	h.silent = slices.DeleteFunc(h.silent, func(host netip.Addr) bool { return !slices.Contains(candidates, host) })
	if len(h.silent) == len(candidates) {
		h.silent = nil
	}
	for _, host := range candidates {
		if len(h.probed) == probedHosts {
			break
		}
		if h.indexOf(host) >= 0 || slices.Contains(h.silent, host) {
			continue
		}
		pinger, err := h.line.Pinger(ctx, host)
		if err != nil {
			return err
		}
		h.probed = append(h.probed, &probed{Pinger: pinger, host: host, answeredAt: now})
	}
	return nil
}

func (h *hosts) close() {
	for _, p := range h.probed {
		p.Close()
	}
}
