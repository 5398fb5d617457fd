package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/policy"
)

// A renamed e0 is called e0_1, e0_2, and so on. A history that it has left behind as e0_1 is that of "once e0_1".
const renameMark, retiredMark = "_", "once "

// renameInterface gives an interface a new name that outlasts a reboot, and writes that into the config file.
func (d dice) renameInterface() action {
	name, reload := pick(d, "e0", "e0", "e1"), d.serve()
	var wasCounting bool
	return action{
		text: "rename " + name + ", and reload the service if it runs",
		skips: func(m *model) bool {
			return m.isServing && (reload.skips(m) || m.sharesQuota(name) || m.isTryingPlans())
		},
		change: func(m *model) error {
			wasCounting = slices.ContainsFunc(placesOf(name, directions...), func(at place) bool { return m.now(at).limit().KeepsHistory() })
			if m.renamed = append(slices.Clone(m.renamed), name); m.isServing {
				return reload.change(m)
			}
			return nil
		},
		play: func(w *world) error {
			if !wasCounting {
				w.leaveBehind(name)
			}
			if w.service == nil {
				return w.rename(name)
			}
			resume := w.service.Pause(w.nettb.StateDir)
			err := w.rename(name)
			resume()
			return errors.Join(err, reload.play(w))
		},
	}
}

// rename goes back to an earlier name if no count has stayed with that.
func (w *world) rename(name string) error {
	next := name
	for number := 1; next == w.realName(name) || slices.Contains(w.retired, next); number++ {
		next = fmt.Sprint(name, renameMark, number)
	}
	err := errors.Join(w.ends[name].Rename(next), w.blank.ends[name].Rename(next))
	w.saveFiles()
	return err
}

// leaveBehind lets an interface start from nothing, while its history stays with the name that it has had.
func (w *world) leaveBehind(name string) {
	w.retired = append(w.retired, w.realName(name))
	once := retiredMark + w.realName(name)
	maps.DeleteFunc(w.counts, func(of countName, _ count) bool { return of.name == name })
	maps.DeleteFunc(w.lastSeen, func(of countName, _ uint64) bool { return of.name == name })
	maps.DeleteFunc(w.lastFile, func(at place, _ string) bool { return at.name == name })
	for of, bytes := range maps.Clone(w.history) {
		if of.name == name {
			w.history[of], w.history[series{place{once, of.direction}, of.rule}] = 0, bytes
		}
	}
	for _, users := range w.users {
		if i := slices.Index(users, name); i >= 0 {
			users[i] = once
		}
	}
}

func ruleNamed(limit policy.Limit, name string) (rule policy.Rule) {
	if i := slices.IndexFunc(limit.Rules, func(rule policy.Rule) bool { return rule.Name == name }); i >= 0 {
		rule = limit.Rules[i]
	}
	return rule
}

func settingsOf(rule policy.Rule) (all []setting) {
	for _, s := range rule.Settings() {
		all = append(all, setting{s.Key, strings.Join(s.Values, ",")})
	}
	return all
}

// renameRule gives a rule with a quota the other name, and carries its count over as `usage` advises.
func (d dice) renameRule() action {
	at, names := place{pick(d, "e0", "e0", "e1"), pick(d, directions...)}, pick(d, [2]string{"r1", "r2"}, [2]string{"r2", "r1"})
	from, to := names[0], names[1]
	change := func(m *model) error {
		err := m.set(at.name, at.direction, to, settingsOf(ruleNamed(m.now(at).Limit, from)), 0)
		return cmp.Or(err, m.clearRule(at, from))
	}
	return action{
		text: fmt.Sprintf("rename the rule %s of %s to %s", from, at, to),
		skips: func(m *model) bool {
			return ruleNamed(m.now(at).limit(), from).Quota.Allowance.IsZero() || ruleNamed(m.now(at).Limit, to).Name != "" ||
				m.changesLater(at) || new(*m).attempt(change) != nil
		},
		change: change,
		play: func(w *world) error {
			rule, limit := ruleNamed(w.now(at).Limit, to), []string{at.name, "--" + at.direction.String(), "--rule"}
			args := slices.Concat([]string{"set"}, limit, []string{to})
			for _, s := range settingsOf(rule) {
				args = append(args, "--"+s.key+"="+s.value)
			}
			if err := errors.Join(w.do(args...), w.do(slices.Concat([]string{"clear"}, limit, []string{from})...)); err != nil {
				return err
			}
			return w.carryOver(countOf(at, from, rule.Quota), countOf(at, to, rule.Quota), slices.Concat([]string{"usage"}, limit, []string{to}))
		},
	}
}

// carryOver takes the command that shows the new name's usage. That must have the old count, unless the name was there before.
func (w *world) carryOver(from, to countName, usage []string) error {
	type report struct {
		Usage []struct {
			LeftBehind []struct {
				Rule string
				Used uint64
			} `json:"left_behind"`
		}
	}
	used, isShown := w.counts[from].least, false
	for other := range w.counts {
		isShown = isShown || other.name == to.name && other.rule == to.rule
	}
	result := w.nettb.Exec(w.command(append(usage, "--json")...))
	for _, quota := range labtest.Decode[report](w.t, result).Usage {
		for _, old := range quota.LeftBehind {
			isShown = isShown || old.Rule == from.rule && old.Used == used
		}
	}
	if used > 0 && !isShown && time.Now().Day() == w.today {
		return fmt.Errorf("usage does not show the %d bytes of %v: %s", used, from, result.Stdout)
	}
	w.counts[to] = count{}
	w.enterReading(to, used)
	return w.do(append(usage, "--set", fmt.Sprint(used, "B"))...)
}
