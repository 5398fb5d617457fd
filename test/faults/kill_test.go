package faults

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
)

// interruption is a command to kill, and the one that leads to the state that it starts from.
type interruption struct {
	before, after force
	restore       func() *exec.Cmd
	command       func() *exec.Cmd
}

func (r *rig) command(line string) func() *exec.Cmd {
	return func() *exec.Cmd { return r.nettb.Command(strings.Fields(line)...) }
}

func (r *rig) complete(cmd *exec.Cmd) {
	r.t.Helper()
	result := r.nettb.Exec(cmd)
	require.Zero(r.t, result.Code, "%s: %s", cmd, result.Stderr)
}

// stepsToKill is every step, or a seeded sample of them where each takes seconds.
func stepsToKill(steps int) []int {
	order := rand.New(rand.NewPCG(1, uint64(steps))).Perm(steps)
	if labtest.Emulated() {
		return order[:2]
	}
	return order
}

// killAtEachStep compares what the next command leaves with what an undisturbed one does. That
// next command undoes the killed one, or at every fourth turn repeats it.
func (r *rig) killAtEachStep(c interruption) { r.killAtSteps(c, stepsToKill) }

func (r *rig) killAtSteps(c interruption, choose func(steps int) []int) {
	r.complete(c.restore())
	before := r.traces()
	steps, err := labtest.KillAfter(r.nettb.Namespace, c.command(), 0)
	require.NoError(r.t, err)
	require.Greater(r.t, steps, 5)
	require.Equal(r.t, c.after, r.inForce())
	after := r.traces()
	r.complete(c.restore())

	step := 0
	defer func() { r.t.Logf("%d steps; the last kill was after step %d", steps, step+1) }()
	for turn, chosen := range choose(steps) {
		step = chosen
		_, err := labtest.KillAfter(r.nettb.Namespace, c.command(), step+1)
		require.NoError(r.t, err)
		held := r.inForce()
		require.Contains(r.t, []force{c.before, c.after}, held)
		r.requireTruth(held)
		if turn%4 == 0 {
			r.complete(c.command())
			require.Equal(r.t, c.after, r.inForce())
			require.Equal(r.t, after, r.traces())
		}
		r.complete(c.restore())
		require.Equal(r.t, c.before, r.inForce())
		require.Equal(r.t, before, r.traces())
	}
}

// requireTruth lets status name the limit that traffic has met, or own up to the interruption.
func (r *rig) requireTruth(held force) {
	limits := slices.DeleteFunc(r.status(), func(l limit) bool { return l.Direction != r.direction })
	switch {
	case len(limits) == 0:
		require.Equal(r.t, noLimit, held)
	case limits[0].State == "broken":
		require.Contains(r.t, limits[0].Reason, "interrupted")
	default:
		require.Equal(r.t, "enforced", limits[0].State)
		require.Equal(r.t, held, limits[0].Rate)
	}
}

func TestKillAFirstSet(t *testing.T) {
	r := newRig(t)
	r.killAtEachStep(interruption{noLimit, newLimit, r.command("clear --all"), r.command("set eth0" + newFlags)})
}

func TestKillAChangeOfRate(t *testing.T) {
	r := newRig(t)
	r.killAtEachStep(interruption{oldLimit, newLimit, r.command("set eth0" + oldFlags), r.command("set eth0" + newFlags)})
}

func TestKillClear(t *testing.T) {
	r := newRig(t)
	r.killAtEachStep(interruption{oldLimit, noLimit, r.command("set eth0" + oldFlags), r.command("clear eth0")})
}

// The new file needs a new program and no queue, and drops the other direction's limit.
func TestKillApply(t *testing.T) {
	r := newRig(t)
	applying := func(limits string) func() *exec.Cmd {
		return func() *exec.Cmd {
			return r.command("apply --prune -f " + r.save("nettb.yaml", "version: 1\nlimits: ["+limits+"]\n"))()
		}
	}
	r.killAtEachStep(interruption{
		oldLimit, newLimit,
		applying("{target: eth0, rate: 10mbit, flow-rate: 1pps, flow-burst: 5p}, {target: eth0, ingress: true}"),
		applying("{target: eth0, rate: 20mbit, flow-rate: 1pps, flow-burst: 20p, mode: police, rules: [{name: web, proto: tcp}]}"),
	})
}

// A pod's limit has two programs, which a change switches one beside the other.
func TestKillAChangeToAPod(t *testing.T) {
	r := newRig(t)
	r.nettb = r.nettb.In(r.Receiver.Namespace)
	require.NoError(t, r.addPod())
	const set = "set pod:shop/web --mode police"
	r.killAtEachStep(interruption{oldLimit, newLimit, r.command(set + oldFlags), r.command(set + newFlags)})
}

// addPod takes the sender for a pod, and the receiver for its host.
func (r *rig) addPod() error {
	pod := loader.Pod{Sandbox: loader.Sandbox{ID: "0123", Name: "shop/web", Netns: r.Sender.Path(), Interface: r.Sender.Name}}
	return r.Receiver.Do(func() error {
		_, err := loader.New(loader.Options{StateDir: r.nettb.StateDir}).AddPod(r.t.Context(), pod, nil)
		return err
	})
}

func TestKillUpgrade(t *testing.T) {
	r := newRig(t)
	r.must("set eth0 --mode police" + oldFlags)
	r.killAtEachStep(interruption{oldLimit, oldLimit, r.command("upgrade"), r.otherBuild("upgrade")})
}
