package top

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The key l halves a rate for so long, but not to less than this.
const (
	actionTime = 10 * time.Minute
	leastRate  = 64_000
)

// A Shell runs nettb's own commands, so that what top shows is what it has done.
type Shell interface {
	Run(args ...string) error
	// Start returns once a command that goes on has said that it is at work. Stop waits for its end.
	Start(args ...string) (pid int, stop func() error, err error)
}

// A subject is what a row stands for, from one snapshot to the next.
type subject struct {
	limit      string
	key        maps.FlowKey
	pid        int
	subscriber string
}

func (s *screen) subjectOf(row *flows.Row) subject {
	of := subject{limit: limitName(row.Target, row.Direction), key: row.FlowKey}
	if s.Grouping == flows.ByProcess && row.Process != nil {
		of.pid = row.Process.PID
	} else if s.Grouping == flows.BySubscriber {
		of.subscriber = row.SubscriberName()
	}
	return of
}

// An action is a limit that a key has set.
type action struct {
	subject
	rate policy.Rate
	ends time.Time
	// do and undo are nettb's arguments. A command that goes on has no undo, and is stopped.
	do, undo []string
	running  int
	stop     func() error
}

// acted is the outcome of a key: what was run, and the actions that are now in force.
type acted struct {
	command string
	err     error
	actions []action
}

// halved rounds half of a rate to two digits.
func halved(rate policy.Rate) policy.Rate {
	half := max(float64(rate.PerSecond)/2, leastRate)
	step := math.Pow10(int(math.Log10(half)) - 1)
	return policy.Rate{PerSecond: uint64(math.Round(half/step) * step)}
}

// limitSelected returns what limits the selected row, or says why nothing can.
func (s *screen) limitSelected() tea.Cmd {
	if s.cursor < 0 || s.cursor >= len(s.listed) {
		s.outcome = acted{err: errUnselected}
		return nil
	}
	row, actions := &s.listed[s.cursor], s.liveActions()
	next := action{subject: s.subjectOf(row), rate: row.Recent.In(policy.Rate{}), ends: time.Now().Add(actionTime)}
	earlier := slices.IndexFunc(actions, func(a action) bool { return a.subject == next.subject })
	if earlier >= 0 {
		next.rate = actions[earlier].rate
	}
	if next.rate.IsZero() {
		s.outcome = acted{err: errIdle}
		return nil
	}
	next.rate, s.isSelecting, s.selected = halved(next.rate), true, next.subject
	if next.do, next.undo = s.commandsFor(row, next); next.do == nil {
		s.outcome = acted{err: errNameless}
		return nil
	}
	s.isActing, s.outcome = true, acted{command: commandLine(next.do)}
	return func() tea.Msg { return next.take(s.Shell, actions, earlier) }
}

// take puts the action in force, in place of an earlier one for its subject if that is not negative.
func (a action) take(shell Shell, actions []action, earlier int) acted {
	outcome := acted{command: commandLine(a.do)}
	if earlier >= 0 && actions[earlier].stop != nil {
		outcome.err = actions[earlier].stop()
		actions, earlier = slices.Delete(actions, earlier, earlier+1), -1
	}
	switch {
	case outcome.err != nil:
	case a.undo == nil:
		a.running, a.stop, outcome.err = shell.Start(a.do...)
	default:
		outcome.err = shell.Run(a.do...)
	}
	if outcome.actions = actions; outcome.err == nil {
		if earlier >= 0 {
			a.undo, actions = actions[earlier].undo, slices.Delete(actions, earlier, earlier+1)
		}
		outcome.actions = slices.Concat(actions, []action{a})
	}
	return outcome
}

// undoLast takes back the latest action that has not ended by itself.
func (s *screen) undoLast() tea.Cmd {
	actions := s.liveActions()
	if len(actions) == 0 {
		s.outcome = acted{err: errNothingDone}
		return nil
	}
	last := actions[len(actions)-1]
	outcome := acted{command: commandLine(last.undo), actions: actions}
	undo := func() error { return s.Shell.Run(last.undo...) }
	if last.stop != nil {
		outcome.command, undo = fmt.Sprint("kill ", last.running), last.stop
	}
	s.isActing, s.outcome = true, outcome
	return func() tea.Msg {
		if outcome.err = undo(); outcome.err == nil {
			outcome.actions = actions[:len(actions)-1]
		}
		return outcome
	}
}

func (s *screen) liveActions() []action {
	return slices.DeleteFunc(slices.Clone(s.actions), func(a action) bool { return time.Now().After(a.ends) })
}

// commandsFor returns nothing for a row that no command can name.
func (s *screen) commandsFor(row *flows.Row, a action) (do, undo []string) {
	rate, span := a.rate.String(), strings.TrimSuffix(actionTime.String(), "0s")
	if a.pid != 0 && row.IsOnHost() {
		flag := map[policy.Direction]string{policy.Egress: "--rate", policy.Ingress: "--ingress-rate"}[row.Direction]
		return []string{"run", "--pid", strconv.Itoa(a.pid), flag, rate, "--for", span}, nil
	}
	matchers := s.matchersFor(row, a.subject)
	if matchers == nil {
		return nil, nil
	}
	target, name := []string{row.Target}, ruleName(matchers)
	if row.Direction == policy.Ingress {
		target = append(target, "--ingress")
	}
	do = slices.Concat([]string{"set"}, target, []string{"--rule", name}, matchers, []string{"--rate", rate, "--for", span})
	do = append(do, placement(row.Asked().Rules, name, row.Rule)...)
	if row.Direction == policy.Egress {
		target = append(target, "--egress")
	}
	return do, slices.Concat([]string{"clear"}, target, []string{"--rule", name})
}

// placement puts a new rule below the one that has its traffic now, whose rate and quota then still hold, or else first.
func placement(rules []policy.Rule, name, present string) []string {
	switch {
	case len(rules) == 0 || slices.ContainsFunc(rules, func(rule policy.Rule) bool { return rule.Name == name }):
		return nil
	case slices.ContainsFunc(rules, func(rule policy.Rule) bool { return rule.Name == present && !rule.Exempt && !rule.Quota.Spares() }):
		return []string{"--parent", present}
	default:
		return []string{"--before", rules[0].Name}
	}
}

// matchersFor names a flow, an address, or the addresses that a subscriber's flows have now.
func (s *screen) matchersFor(row *flows.Row, of subject) (matchers []string) {
	if of.subscriber != "" {
		return s.addressesOf(row, of.subscriber)
	}
	for i, address := range []netip.Addr{of.key.Src, of.key.Dst} {
		if address.IsValid() {
			matchers = append(matchers, []string{"--src", "--dst"}[i], address.String())
		}
	}
	if row.Members == 0 && matchers != nil {
		matchers = append(matchers, "--proto", of.key.Proto.String())
	}
	if of.key.HasPorts {
		matchers = append(matchers, "--sport", fmt.Sprint(of.key.Sport), "--dport", fmt.Sprint(of.key.Dport))
	}
	return matchers
}

func (s *screen) addressesOf(group *flows.Row, subscriber string) []string {
	var addresses []string
	isSource := group.Asked().Subscribers.SideAt(group.Direction) == policy.SubscriberSrc
	for _, row := range s.shown.rows {
		if row.Place == group.Place && row.SubscriberName() == subscriber && row.Src.IsValid() {
			addresses = append(addresses, map[bool]netip.Addr{true: row.Src, false: row.Dst}[isSource].String())
		}
	}
	if slices.Sort(addresses); addresses == nil {
		return nil
	}
	return []string{map[bool]string{true: "--src", false: "--dst"}[isSource], strings.Join(slices.Compact(addresses), ",")}
}

// ruleName is the same for the same traffic, so a second press changes the rule that the first has made.
func ruleName(matchers []string) string {
	return fmt.Sprintf("top-%06x", crc32.ChecksumIEEE([]byte(strings.Join(matchers, " ")))>>8)
}

// commandLine can be pasted into a shell.
func commandLine(args []string) string {
	line := "nettb"
	for _, arg := range args {
		if strings.ContainsFunc(arg, func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.,:/", r)
		}) {
			arg = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
		}
		line += " " + arg
	}
	return line
}

var (
	errUnselected  = errors.New("no row is selected; the arrow keys select one")
	errIdle        = errors.New("the selected row passes nothing now, so there is no rate to halve")
	errNameless    = errors.New("no command can name this row's traffic; g groups it in another way")
	errNothingDone = errors.New("nothing to undo")
)
