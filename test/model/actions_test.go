package model

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
	"github.com/nettb/nettb/policy"
)

// action is something that a user does, or that happens to the machine. It makes sense in any state,
// so that a failing sequence can be shrunk by leaving actions out.
type action struct {
	text string
	// skips, if set, says that there is nothing to do in a state.
	skips func(*model) bool
	// change is its effect on the model. An error means that nettb must refuse it.
	change func(*model) error
	// play does it for real, after the change, and reports whether nettb has refused it.
	play func(*world) error
}

// refusal is the error of a command that has failed in an orderly way.
type refusal struct{ labtest.Result }

func (r refusal) Error() string { return r.Stderr }

func (w *world) do(args ...string) error {
	if result := w.nettb.Exec(w.command(args...)); result.Code != 0 {
		return refusal{result}
	}
	return nil
}

// dice makes the random choices.
type dice struct {
	*rand.Rand
	// isForCounts has it choose more quotas, subscribers and renames.
	isForCounts bool
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

func (d dice) target() string { return pick(d, "e0", "e0", "e0", "e1", "e*") }

func (d dice) settings(keys []string) (chosen []setting) {
	wanted := map[string]bool{}
	if d.isForCounts {
		wanted[pick(d, "quota", "quota", "subscribers")], wanted["dport"] = true, true
	}
	for range 1 + d.IntN(3) {
		wanted[pick(d, pick(d, keys, favourites)...)] = true
	}
	for _, key := range keys {
		if wanted[key] {
			chosen = append(chosen, setting{key, pick(d, samples[key]...)})
		}
	}
	return chosen
}

// command is an action of one command. Now and then that is killed at some step, and then repeated.
func (d dice) command(change func(*model) error, args ...string) action {
	a := action{text: fmt.Sprintf("nettb %q", args), change: change, play: func(w *world) error { return w.do(args...) }}
	if step := 1 + d.IntN(40); d.IntN(6) == 0 {
		a.text += fmt.Sprint(", killed at step ", step, " and repeated")
		a.play = func(w *world) error {
			_, _ = labtest.KillAfter(w.nettb.Namespace, w.command(args...), step) // the repeat shows a refusal
			return w.do(args...)
		}
	}
	return a
}

func (d dice) set() action {
	target, direction, rule, span := d.target(), pick(d, directions...), pick(d, "", "", "r1", "r2"), pick(d, 0, 0, 0, 1, 2, 3)
	if d.isForCounts && d.IntN(3) > 0 {
		target, span = "e0", 0 // a count is sure to move only with one target, and for good
	}
	args, settings := []string{"set", target, "--" + direction.String()}, d.settings(policy.LimitKeys())
	if rule != "" {
		args, settings = append(args, "--rule", rule), d.settings(policy.RuleKeys())
	}
	for _, s := range settings {
		args = append(args, "--"+s.key+"="+s.value)
	}
	if span > 0 {
		args = append(args, fmt.Sprintf("--for=%dh", span))
	}
	return d.command(func(m *model) error { return m.set(target, direction, rule, settings, span) }, args...)
}

func (d dice) clear() action {
	target, direction := pick(d, interfaces...), pick(d, directions...)
	at := place{target, direction}
	switch d.IntN(3) {
	case 0:
		rule := pick(d, "r1", "r2")
		a := d.command(func(m *model) error { return m.clearRule(at, rule) }, "clear", target, "--"+direction.String(), "--rule", rule)
		a.skips = func(m *model) bool { return m.now(at) == nil || m.sharesQuota(target) && m.changesLater(at) }
		return a
	case 1:
		// With one of two limits that share a quota cleared, the other is broken.
		a := d.command(func(m *model) error { m.clear(at); return nil }, "clear", target, "--"+direction.String())
		a.skips = func(m *model) bool { return m.sharesQuota(target) || m.now(at.opposite()).limit().Quota.Both }
		return a
	default:
		return d.command(func(m *model) error { m.clear(placesOf(target, directions...)...); return nil }, "clear", target)
	}
}

// saveConfig only saves the file, which must do nothing.
func (d dice) saveConfig() action {
	var entries []entry
	for _, target := range []string{"e*", "e0", "e1"} {
		for _, direction := range directions {
			e := entry{target, direction, d.settings(policy.LimitKeys())}
			if d.IntN(2) == 0 && newModel(policy.Queueing{Qdisc: policy.HTB}).enter(place{"e0", direction}, e) == nil {
				entries = append(entries, e)
			}
		}
	}
	return action{
		text:   fmt.Sprint("save the config file as ", entries),
		change: func(m *model) error { m.saved = entries; return nil },
		play:   func(w *world) error { w.saveFiles(); return nil },
	}
}

func (d dice) apply() action {
	prunes := d.IntN(2) == 0
	a := d.command(func(m *model) error {
		m.served = m.saved
		return m.apply(m.saved, prunes)
	}, "apply", "-f", "nettb.yaml", fmt.Sprint("--prune=", prunes))
	// The service would prune at its next pass.
	a.skips = func(m *model) bool { return m.isServing && !prunes || !m.knowsWhatApplyReplaces() }
	return a
}

func (d dice) serve() action {
	return action{
		text: "start the service, or reload it",
		// The service goes on past what `apply` refuses as a whole.
		skips: func(m *model) bool {
			return !m.knowsWhatApplyReplaces() || new(*m).attempt(func(m *model) error { return m.apply(m.saved, true) }) != nil
		},
		change: func(m *model) error {
			m.isServing, m.served = true, m.saved
			return m.apply(m.saved, true)
		},
		play: func(w *world) error {
			if w.service != nil {
				w.service.Reload()
			} else {
				w.service = servetest.Serve(w.t, w.nettb, "--config", w.configPath())
			}
			return nil
		},
	}
}

func (d dice) stopService() action {
	signal := pick(d, syscall.SIGTERM, syscall.SIGKILL)
	return action{
		text:   fmt.Sprint("the service is ", signal, ", and nettb upgrade"),
		skips:  func(m *model) bool { return !m.isServing },
		change: func(m *model) error { m.isServing = false; return nil },
		play: func(w *world) error {
			w.stopService(signal)
			return w.do("upgrade") // which starts a service in the background, if one is needed
		},
	}
}

func (d dice) editSubscribers() action {
	file, p := pick(d, "a.csv", "b.csv"), pick(d, append(somePlans, badPlan, badPlan)...)
	// A change by hand would follow a move between two files with the same row, which the model does not know.
	if i := slices.Index(somePlans, p); i >= 0 {
		file = []string{"b.csv", "a.csv"}[i%2]
	}
	return action{
		text:  fmt.Sprint("save ", file, " with ", p),
		skips: func(m *model) bool { return m.mayReread(file) },
		change: func(m *model) error {
			m.files = map[string]plan{"a.csv": m.files["a.csv"], "b.csv": m.files["b.csv"]}
			m.files[file] = p
			return nil
		},
		play: func(w *world) error { w.saveFiles(); return nil },
	}
}

// mayReread reports whether a running service may read a file of subscribers at any time, as it puts a limit back.
func (m *model) mayReread(file string) bool {
	return m.isServing && slices.ContainsFunc(m.served, func(e entry) bool { return slices.Contains(e.settings, setting{"subscribers", file}) })
}

func (d dice) setSubscriber() action {
	target, p, span := pick(d, interfaces...), pick(d, append(somePlans, plan{}, plan{})...), pick(d, 0, 0, 1, 2)
	filesOf := func(m *model) (files []string) {
		for _, at := range placesOf(target, directions...) {
			if file := m.now(at).limit().Subscribers.File; file != "" && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
		return files
	}
	args := []string{"subscribers", "set", target, "sam"}
	for _, cell := range p.cells() {
		args = append(args, "--"+cell.key+"="+cell.value)
	}
	if p == (plan{}) {
		args, span = []string{"subscribers", "remove", target, "sam"}, 0
	} else if span > 0 {
		args = append(args, fmt.Sprintf("--for=%dh", span))
	}
	return action{
		text: fmt.Sprintf("nettb %q", args),
		change: func(m *model) error {
			if !slices.ContainsFunc(filesOf(m), func(file string) bool { return p != plan{} || m.plans[file].plan != p }) {
				return errors.New("there is no such subscriber")
			}
			for _, file := range filesOf(m) {
				if p != (plan{}) || m.plans[file].plan != p {
					m.setPlan(file, p, span)
				}
			}
			return nil
		},
		play: func(w *world) error { return w.do(args...) },
	}
}

func (d dice) enterUsage() action {
	at, used := place{pick(d, "e0", "e0", "e1"), pick(d, directions...)}, pick[uint64](d, 0, 5e9, 5e9)
	args := []string{"usage", at.name, "--" + at.direction.String(), "--set", fmt.Sprint(used, "B")}
	return action{
		text:   fmt.Sprintf("nettb %q", args),
		skips:  func(m *model) bool { return m.now(at).limit().Quota.IsZero() },
		change: func(*model) error { return nil },
		play: func(w *world) error {
			w.enterReading(countOf(at, "", w.now(at).Quota), used)
			return w.do(args...)
		},
	}
}

func (d dice) wait() action {
	return action{
		text:   "an hour passes",
		change: func(m *model) error { m.wait(); return nil },
		play:   func(w *world) error { w.passAnHour(); return nil },
	}
}

func (d dice) reboot() action {
	return action{
		text:   "reboot",
		change: func(m *model) error { m.reboot(); return nil },
		play:   func(w *world) error { w.restart(); return nil },
	}
}

// recreate makes an interface anew. The service gives it what its file says. The other limits must
// show as broken, until a bare `set` puts them back.
func (d dice) recreate() action {
	name := pick(d, interfaces...)
	return action{
		text: "recreate " + name,
		skips: func(m *model) bool {
			return slices.Contains(m.renamed, name) || m.isServing && (m.sharesQuota(name) || m.isTryingPlans())
		},
		change: func(m *model) (err error) {
			for _, at := range placesOf(name, directions...) {
				if m.isServed(at) {
					m.clear(at)
				} else if m.now(at) != nil && !m.now(at).follows {
					err = errors.Join(err, m.set(name, at.direction, "", nil, 0))
				}
			}
			return err
		},
		play: func(w *world) error { return w.recreate(name) },
	}
}

func (w *world) recreate(name string) error {
	resume := func() {}
	if w.service != nil {
		resume = w.service.Pause(w.nettb.StateDir) // it removes the limits of an interface that is away
	}
	require.NoError(w.t, w.nettb.Namespace.Netlink.LinkDel(w.ends[name].Link()))
	w.connect(w.t, name, w.realName(name))
	resume()
	isFirst := true
	for _, at := range placesOf(name, directions...) {
		if w.isServed(at) || w.now(at) == nil || w.now(at).follows {
			continue
		}
		if (isFirst || !w.sharesQuota(name)) && w.do("status", name) == nil {
			return fmt.Errorf("status does not say that %s has lost its limit", at)
		}
		if err := w.do("set", name, "--"+at.direction.String()); err != nil {
			return err
		}
		isFirst = false
	}
	return nil
}

func (m *model) isServed(at place) bool {
	_, isNamed := entryFor(m.served, at)
	return m.isServing && isNamed
}

// run starts a `nettb run` if none is running, and has its command send a probe.
func (d dice) run() action {
	name := pick(d, interfaces...)
	return action{
		text:   "send through " + name + " under nettb run",
		change: func(*model) error { return nil },
		play: func(w *world) error {
			if w.run == nil {
				w.startRun()
			}
			return w.counting(func() error {
				// The first probe spends what a command may send while its limit on an interface is being set.
				if _, _, err := w.probeInRun(name); err != nil {
					return err
				}
				if err := await(func() error { return w.runHasLimits(name) }); err != nil {
					return err
				}
				p, start, err := w.probeInRun(name)
				if err != nil {
					return err
				}
				return w.judge([]sent{p}, start)
			})
		},
	}
}

// runHasLimits reports whether the run has done with an interface. Until then it may be replacing the
// root qdisc, and the kernel drops every packet while it does.
func (w *world) runHasLimits(name string) error {
	store := record.NewStore(state.Dir(w.nettb.StateDir))
	records, err := store.Everything()
	records = slices.DeleteFunc(records, func(rec record.Record) bool {
		return rec.ID.Holder() == "" || rec.IsUnfinished() || rec.Current == nil ||
			!slices.ContainsFunc(rec.Current.Hooks, func(h hook.Hook) bool { return h.Index == w.ends[name].Index })
	})
	if err == nil && (len(records) != len(directions) || store.IsLocked()) {
		return fmt.Errorf("the run has not limited %s", name)
	}
	return err
}

func (w *world) probeInRun(name string) (p sent, start time.Time, err error) {
	p, _ = w.newProbe(place{name, policy.Egress}, 0, true)
	known, start := p.sink.Arrivals(), time.Now()
	fmt.Fprintf(w.runInput, "%s/%d\n", p.to.Addr(), p.to.Port())
	if _, err := bufio.NewReader(w.runOutput).ReadString('\n'); err != nil {
		return p, start, fmt.Errorf("the command has ended: %w", err)
	}
	// The kernel has chosen its port.
	for _, arrival := range p.sink.Arrivals()[len(known):] {
		if arrival.Source.Port() > w.nextPort && !slices.ContainsFunc(known, func(a lab.Arrival) bool { return a.Source == arrival.Source }) {
			p.from = arrival.Source
		}
	}
	return p, start, nil
}

func (w *world) startRun() {
	const headers = 42
	script := fmt.Sprintf(`echo; while read -r to; do exec 3>/dev/udp/$to; for _ in {1..%d}; do printf %%0%dd 0 >&3; done 2>/dev/null; sleep 0.03; echo; done`,
		probePackets, probeSize-headers)
	w.run = w.command("run", "--rate", tight, "--ingress-rate", tight, "--", "bash", "-c", script)
	var err, errOutput error
	w.runInput, err = w.run.StdinPipe()
	w.runOutput, errOutput = w.run.StdoutPipe()
	require.NoError(w.t, errors.Join(err, errOutput, w.nettb.Namespace.Start(w.run)))
	_, _ = bufio.NewReader(w.runOutput).ReadString('\n') // a probe finds out if it has failed
}

func (d dice) endRun() action {
	signal := pick(d, syscall.SIGTERM, syscall.SIGKILL)
	return action{
		text:   fmt.Sprint("nettb run is ", signal),
		change: func(*model) error { return nil },
		play:   func(w *world) error { w.endRun(signal); return nil },
	}
}

// actions chooses a sequence in which most commands are valid.
func (d dice) actions(queueing policy.Queueing, length int) (chosen []action) {
	kinds := slices.Concat(
		slices.Repeat([]func() action{d.set}, 14),
		slices.Repeat([]func() action{d.wait, d.enterUsage}, 3),
		slices.Repeat([]func() action{d.clear, d.saveConfig, d.apply, d.editSubscribers, d.setSubscriber, d.setGroup}, 2),
		[]func() action{d.serve, d.stopService, d.reboot, d.recreate, d.run, d.endRun, d.enterGroupUsage, d.enterSubscriberUsage, d.renameInterface, d.renameRule})
	if d.isForCounts {
		kinds = append(kinds, slices.Repeat([]func() action{d.reboot, d.enterSubscriberUsage, d.renameInterface, d.renameRule}, 3)...)
	}
	for m := newModel(queueing); len(chosen) < length; m.settle() {
		kind := pick(d, kinds...)
		for range 10 {
			if a := kind(); (a.skips == nil || !a.skips(m)) && (m.attempt(a.change) == nil || d.IntN(30) == 0) {
				chosen = append(chosen, a)
				break
			}
		}
	}
	return chosen
}

func describeAll(actions []action) string {
	var lines []string
	for _, a := range actions {
		lines = append(lines, "  "+a.text)
	}
	return strings.Join(lines, "\n")
}
