package faults

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// plans is a limit with subscribers, of which one has the receiver's IPv4 address and one its IPv6.
type plans struct {
	*testing.T
	*lab.Network
	nettb *labtest.Runner
	file  string
}

const (
	firstPlans  = "name,addresses,down\na,10.0.1.2,1gbit\nb,fd00:0:0:1::2,1gbit\n"
	secondPlans = "name,addresses,down\na,fd00:0:0:1::/64,2gbit\nc,10.0.1.2,1gbit\n"
)

func newPlans(t *testing.T) *plans {
	n := labtest.Pair(t, labtest.Silent)
	p := &plans{t, n, labtest.Nettb(t, n.Sender.Namespace), filepath.Join(t.TempDir(), "plans.csv")}
	p.nettb.Must(p.loading(firstPlans)...)
	return p
}

// loading saves the file, and returns the command that reads it.
func (p *plans) loading(text string) []string {
	require.NoError(p, os.WriteFile(p.file, []byte(text), 0o600))
	return []string{"set", "eth0", "--mode", "police", "--subscribers", p.file}
}

type passed struct {
	Name   string
	Passed struct{ Packets int }
}

func (p *plans) counts() map[string]int {
	counts := map[string]int{}
	for _, s := range labtest.JSON[struct{ Subscribers []passed }](p.nettb, "subscribers", "list", "eth0", "--all").Subscribers {
		counts[s.Name] = s.Passed.Packets
	}
	return counts
}

// owners finds out from the kernel who has each address, by sending one packet to the first and two to the second.
func (p *plans) owners() (owners [2]string) {
	before := p.counts()
	for i, to := range []netip.Addr{p.Receiver.IPv4, p.Receiver.IPv6} {
		_, err := lab.UDP{Count: 1 + i}.Send(p.Context(), p.Sender, netip.AddrPortFrom(to, 9))
		require.NoError(p, err)
	}
	for name, count := range p.counts() {
		for i := range owners {
			if (count-before[name])&(1+i) != 0 {
				owners[i] = name
			}
		}
	}
	return owners
}

func TestAKilledReloadLeavesNoAddressWithoutAPlan(t *testing.T) {
	t.Parallel()
	p := newPlans(t)
	steps, err := labtest.KillAfter(p.nettb.Namespace, p.nettb.Command(p.loading(secondPlans)...), 0)
	require.NoError(t, err)
	for _, step := range stepsToKill(steps) {
		p.nettb.Must(p.loading(firstPlans)...)
		_, err := labtest.KillAfter(p.nettb.Namespace, p.nettb.Command(p.loading(secondPlans)...), step+1)
		require.NoError(t, err)
		require.NotContains(t, p.owners(), "", "step %d", step)
		p.nettb.Must("set", "eth0")
		p.nettb.Must("status")
		require.Contains(t, [][2]string{{"a", "b"}, {"c", "a"}}, p.owners(), "step %d", step)
	}
}

func TestAKilledChangeByHandIsFinishedOrUndone(t *testing.T) {
	t.Parallel()
	p := newPlans(t)
	p.nettb.Must("subscribers", "remove", "eth0", "b")
	move, restore := strings.Fields("subscribers set eth0 a --addresses fd00:0:0:1::2"), strings.Fields("subscribers set eth0 a --addresses 10.0.1.2")
	steps, err := labtest.KillAfter(p.nettb.Namespace, p.nettb.Command(move...), 0)
	require.NoError(t, err)
	for _, step := range stepsToKill(steps) {
		p.nettb.Must(restore...)
		require.Equal(t, [2]string{"a", ""}, p.owners(), "step %d", step)
		_, err := labtest.KillAfter(p.nettb.Namespace, p.nettb.Command(move...), step+1)
		require.NoError(t, err)
		if step%2 == 0 {
			p.nettb.Must("set", "eth0")
			p.nettb.Must("status")
			require.Contains(t, [][2]string{{"a", ""}, {"", "a"}}, p.owners(), "step %d", step)
		}
	}
}

func TestLostSubscribersAreReportedAndComeBack(t *testing.T) {
	t.Parallel()
	p := newPlans(t)
	patterns := []string{"bpf/subscribers-*", "bpf/subscribers-*/page-0", "subscribers-*", "bpf/usage"}
	if labtest.Emulated() {
		patterns = patterns[:1]
	}
	for _, pattern := range patterns {
		require.Equal(t, [2]string{"a", "b"}, p.owners(), pattern)
		p.nettb.Must("set", "eth0")
		saved := p.counts()
		paths, err := filepath.Glob(filepath.Join(p.nettb.StateDir, pattern))
		require.NoError(t, err)
		require.Len(t, paths, 1)
		require.NoError(t, os.RemoveAll(paths[0]))
		assert.Contains(t, p.nettb.Run("status").Stdout, "broken", pattern)
		p.nettb.Must("set", "eth0")
		p.nettb.Must("status")
		assert.Equal(t, saved, p.counts(), pattern)
	}

	p.nettb.Must("clear", "eth0")
	saved, err := filepath.Glob(filepath.Join(p.nettb.DataDir, "usage.db"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(saved[0], []byte("torn"), 0o600))
	p.nettb.Must(p.loading(firstPlans)...)
	assert.Contains(t, p.nettb.Must("status").Stdout, "what subscribers used before")
	aside, err := filepath.Glob(saved[0] + ".damaged-*")
	require.NoError(t, err)
	assert.Len(t, aside, 1)
}
