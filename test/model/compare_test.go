package model

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	probePackets, probeSize = 20, 1000
	// patience covers the service's rest between two passes, on a busy machine.
	patience = 20 * time.Second
)

// compare holds nettb's account, the kernel and an export against the model.
func (w *world) compare() error {
	var limits []loader.Status
	err := awaitIf(w.isServing || w.isDue, func() (err error) {
		if limits, err = w.status(); err != nil {
			return err
		}
		if err := w.compareLimits(limits); err != nil {
			return err
		} else if state.Dir(w.nettb.StateDir).IsLocked() && (w.isServing || w.isDue) {
			return errors.New("a writer is at work")
		}
		return w.comparePlans(limits)
	})
	if w.isDue = false; err != nil {
		return err
	}
	for _, compare := range []func([]loader.Status) error{w.compareCounts, w.compareHistory, w.comparePackets, w.compareCounts, w.compareExport} {
		if err := compare(limits); err != nil {
			return err
		}
	}
	return nil
}

func await(check func() error) error { return awaitIf(true, check) }

func awaitIf(mayTakeTime bool, check func() error) (err error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err = check(); err == nil || !mayTakeTime || time.Now().After(deadline) {
			return err
		}
	}
}

// status runs no command, which would itself undo what is due.
func (w *world) status() (limits []loader.Status, err error) {
	err = w.nettb.Namespace.Do(func() error {
		limits, err = w.loader().Status(w.t.Context())
		return err
	})
	return limits, err
}

func placeOf(limit loader.Status) place { return placeAt(limit.Target, limit.Direction) }

// placeAt knows a renamed interface by the start of its name.
func placeAt(target policy.Target, direction policy.Direction) place {
	name, _, _ := strings.Cut(target.String(), renameMark)
	return place{name, direction}
}

// differs compares a limit, or nil for none, with the model's.
func differs(got *policy.Limit, want *asked) error {
	if got != nil {
		got = new(got.Clone())
		for _, file := range got.Files() {
			*file = filepath.Base(*file)
		}
	}
	if (got == nil) != (want == nil) || got != nil && !got.Equal(want.Limit) {
		return fmt.Errorf("%s, and not %s", describe(got), describe(want.ref()))
	}
	return nil
}

func (a *asked) ref() *policy.Limit {
	if a == nil {
		return nil
	}
	return &a.Limit
}

func describe(limit *policy.Limit) string {
	if limit == nil {
		return "no limit"
	}
	text := fmt.Sprint(limit.Settings())
	for _, rule := range limit.Rules {
		text += fmt.Sprint(" rule ", rule.Name, rule.Settings())
	}
	return text
}

func (w *world) compareLimits(limits []loader.Status) error {
	found := map[place]*policy.Limit{}
	for _, limit := range limits {
		at := placeOf(limit)
		switch {
		case limit.State == loader.Broken:
			return fmt.Errorf("%s is broken: %s", at, limit.Reason)
		case isGroup(limit):
		case found[at] != nil || !slices.Contains(everywhere, at) || limit.Target.String() != w.realName(at.name):
			return fmt.Errorf("there is a stray limit on %s %s", limit.Target, limit.Direction)
		case limit.Until.IsZero() == (w.now(at) != nil && w.changesLater(at)):
			return fmt.Errorf("%s is undone at %s, with %d hours of its own trial left", at, limit.Until, w.trialEnds[at])
		}
		found[at] = &limit.Limit
	}
	for _, at := range everywhere {
		if err := differs(found[at], w.now(at)); err != nil {
			return fmt.Errorf("%s has %w", at, err)
		}
	}
	return w.compareGroups(found)
}

func (w *world) comparePlans(limits []loader.Status) error {
	for _, limit := range slices.DeleteFunc(slices.Clone(limits), isGroup) {
		all, err := w.loader().Subscribers(limit)
		if err != nil {
			return err
		}
		var got plan
		if len(all) > 0 && !all[0].IsRemoved {
			got = planOf(all[0])
		}
		if file := w.now(placeOf(limit)).Subscribers.File; file != "" && got != w.plans[file].plan {
			return fmt.Errorf("%s has the plan %v, and not %v", placeOf(limit), got, w.plans[file])
		}
	}
	return nil
}

// sent is a probe on its way.
type sent struct {
	probe
	want fate
	sink *lab.Sink
}

func (s sent) arrived() (packets int) {
	for _, arrival := range s.sink.Arrivals() {
		if arrival.Source == s.from {
			packets++
		}
	}
	return packets
}

// newProbe predicts a probe, and adds it to the counts. If it is held by a run, some of it may get no further.
func (w *world) newProbe(at place, port int, isInRun bool) (sent, *lab.End) {
	from := w.ends[at.name]
	if at.direction == policy.Ingress {
		from = from.Peer
	}
	w.nextPort++
	p := probe{at, netip.AddrPortFrom(from.IPv4, w.nextPort), netip.AddrPortFrom(from.Peer.IPv4, probePorts[port]), from.MAC.String(), from.Peer.MAC.String()}
	want, spends := w.predict(p, func(of countName) uint64 { return w.counts[of].least })
	if isInRun {
		want = max(want, isHeld)
	}
	w.hasHeld = w.hasHeld || want == isHeld || w.now(at).limit().Observe
	for _, of := range spends {
		// What arrives is spent whatever becomes of it, but not by a subscriber.
		spendsAll := at.direction == policy.Ingress && of != subscriberCount(of.name)
		var spent count
		if want == passes || spendsAll {
			spent.least = probePackets * probeSize
		}
		if want != isBlocked || spendsAll {
			spent.most = probePackets * probeSize
		}
		w.spend(of, at.direction, spent)
	}
	return sent{p, want, w.sinks[at.direction][port]}, from
}

func (w *world) comparePackets([]loader.Status) error { return w.counting(w.sendProbes) }

func (w *world) sendProbes() error {
	// A bucket that the last probes have emptied earns at a new rate only after a moment.
	if w.hasHeld {
		time.Sleep(120 * time.Millisecond)
	}
	w.hasHeld = false
	var probes []sent
	start := time.Now()
	for _, at := range everywhere {
		for port := range probePorts {
			p, from := w.newProbe(at, port, false)
			_, err := lab.UDP{Count: probePackets, Size: probeSize, SourcePort: p.from.Port()}.Send(w.t.Context(), from, p.to)
			require.NoError(w.t, err)
			probes = append(probes, p)
		}
	}
	return w.judge(probes, start)
}

// judge waits for the probes that should pass, and then looks at the others.
func (w *world) judge(probes []sent, start time.Time) error {
	const settle, burst = 30 * time.Millisecond, 6
	complain := func(p sent) error {
		return fmt.Errorf("a probe of %s to port %d should %s, and %d of %d packets arrived", p.place, p.to.Port(), p.want, p.arrived(), probePackets)
	}
	time.Sleep(settle)
	err := await(func() error {
		if i := slices.IndexFunc(probes, func(p sent) bool { return p.want == passes && p.arrived() != probePackets }); i >= 0 {
			return complain(probes[i])
		}
		return nil
	})
	for _, p := range probes {
		arrived := p.arrived()
		if allowed := burst + int(time.Since(start).Seconds()*fastestTight/8/probeSize); p.want == isHeld && arrived > allowed || p.want == isBlocked && arrived > 0 {
			err = errors.Join(err, complain(p))
		}
	}
	return err
}

// compareExport applies an export to a machine with no limits, in a dry run. It passes over one that
// names a bad file, or has a pattern that also covers an interface which has been cleared.
func (w *world) compareExport([]loader.Status) error {
	result := w.nettb.Exec(w.command("export"))
	file, err := config.Load("-", bytes.NewBufferString(result.Stdout))
	if result.Code != 0 || err != nil {
		return fmt.Errorf("export: %s: %w", result.Stderr, err)
	}
	var requests []loader.Request
	for _, e := range file.Entries {
		isCleared := func(at place) bool { return w.stays(at) == nil || w.stays(at).follows }
		if w.files[filepath.Base(e.Limit.Subscribers.File)] == badPlan || e.Target.IsPattern() && slices.ContainsFunc(placesOf(e.Target.Interface, e.Direction), isCleared) {
			return nil
		}
		requests = append(requests, loader.Request{Target: e.Target, Direction: e.Direction, Edit: loader.Replace(e.Limit), Source: loader.Source{Origin: loader.FromFile, File: "-"}})
	}
	var changes []loader.Change
	err = w.blank.nettb.Namespace.Do(func() error {
		changes, err = w.blank.loader().Apply(w.t.Context(), requests, loader.ApplyOptions{DryRun: true})
		return err
	})
	found := map[place]*policy.Limit{}
	for _, change := range changes {
		found[placeAt(change.Target, change.Direction)] = change.After
	}
	for _, at := range everywhere {
		err = cmp.Or(err, differs(found[at], w.stays(at)))
		if err != nil {
			return fmt.Errorf("the export gives %s %w:\n%s", at, err, result.Stdout)
		}
	}
	return w.compareGroups(found)
}
