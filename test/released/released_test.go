package released

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// emptyScene is a silent pair, with nettb at its sender and no limit yet.
func emptyScene(t *testing.T) (Scene, *lab.Network) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	s := Scene{Nettb: labtest.Nettb(t, n.Sender.Namespace), Ends: []*lab.End{n.Sender, n.Receiver}}
	s.Before = Snapshot(t, s.Nettb.StateDir, s.Ends...)
	return s, n
}

func applyReleased(t *testing.T, nettb *labtest.Runner, limits string) {
	file := filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(file, []byte("version: 1\nlimits: ["+limits+"]"), 0o644))
	nettb.Released().Must("apply", "-f", file)
}

func TestAnInterface(t *testing.T) {
	t.Parallel()
	TakeOver(t, func(t *testing.T) Scene {
		s, n := emptyScene(t)
		applyReleased(t, s.Nettb, fmt.Sprintf(`
			{target: eth0, rate: 10mbit, rules: [
				{name: lan, dst: "fd00::/8", exempt: true},
				{name: backup, proto: udp, dport: 873, rate: %[1]dbit, burst: %[2]d},
				{name: clients, proto: udp, dport: 8000-8100, flow-rate: %[1]dbit, flow-burst: %[2]d, per: dst}]},
			{target: eth0, ingress: true, rate: %[1]dbit, burst: %[2]d, rules: [{name: dns, dport: 53}]}`, Rate, Burst))
		s.Paths = []Path{
			{n.Sender, n.Receiver, 873, "eth0 --egress", "backup", "--rule backup --rate"},
			{n.Sender, n.Receiver, 8080, "eth0 --egress", "clients", "--rule clients --flow-rate"},
			{n.Receiver, n.Sender, 53, "eth0 --ingress", "dns", "--rate"},
		}
		s.Clear = func() { s.Nettb.Must("clear", "eth0") }
		return s
	})
}

func TestAPod(t *testing.T) {
	t.Parallel()
	TakeOver(t, func(t *testing.T) Scene {
		s, n := emptyScene(t)
		host, pod := n.Sender, n.Receiver
		keys := fmt.Sprintf(`"egressRate": %[1]d, "egressBurst": %[2]d, "ingressRate": %[1]d, "ingressBurst": %[2]d,
			"shapedSubnets": ["10.0.0.0/8"]`, Rate, 8*Burst)
		s.Nettb.Released().CNI("ADD", "web", pod, keys)
		s.Nettb.CNI("CHECK", "web", pod, keys)
		s.Paths = []Path{
			{pod, host, 7000, "pod:shop/web --egress", "shaped", "--rate"},
			{host, pod, 7000, "pod:shop/web --ingress", "shaped", "--rate"},
		}
		s.Clear = func() { s.Nettb.CNI("DEL", "web", pod, keys) }
		return s
	})
}

// At this rate an empty bucket takes minutes to fill.
func TestAnUpgradeGivesNoNewBurst(t *testing.T) {
	s, n := emptyScene(t)
	const burst, slow = 50, "1kbit"
	applyReleased(t, s.Nettb, fmt.Sprintf(`{target: eth0, ingress: true, rules: [
		{name: shared, dport: 1, rate: %[1]s, burst: %[2]d}, {name: flow, dport: 2, flow-rate: %[1]s, flow-burst: %[2]d},
		{name: address, dport: 3, flow-rate: %[1]s, flow-burst: %[2]d, per: src}]}`, slow, burst*frameBytes))
	offer := func() {
		for port := range uint16(3) {
			_, err := lab.UDP{Count: 2 * burst, SourcePort: quietPort}.Send(t.Context(), n.Receiver, netip.AddrPortFrom(n.Sender.IPv4, port+1))
			require.NoError(t, err)
		}
	}
	offer()
	s.Nettb.Must("upgrade")
	offer()
	upgraded := limits(s.Nettb, "stats")[0]
	require.Len(t, upgraded.Rules, 3)
	for _, rule := range upgraded.Rules {
		assert.GreaterOrEqual(t, rule.Passed.Packets, burst, rule.Name)
		assert.Less(t, rule.Passed.Packets, burst*3/2, rule.Name)
	}
	assert.Equal(t, "police", labtest.JSON[struct {
		Targets []struct{ Rules []struct{ Mode string } }
	}](s.Nettb, "status").Targets[0].Rules[0].Mode)
}

func TestEveryReleasedMetricStays(t *testing.T) {
	s, _ := emptyScene(t)
	applyReleased(t, s.Nettb, "{target: eth0, rate: 1mbit, flow-rate: 100pps, observe: true, rules: [{name: web, proto: tcp}]}")
	samples := func(nettb *labtest.Runner, address string) []string {
		servetest.Serve(t, nettb, "--listen", address)
		page, err := metricstest.Get(nettb.Namespace, "http://"+address+"/metrics")
		require.NoError(t, err)
		return regexp.MustCompile(`(?m)^(nettb_|# TYPE ).*`).FindAllString(page, -1)
	}
	released := samples(s.Nettb.Released(), "127.0.0.1:9001")
	require.Greater(t, len(released), 30)
	assert.Subset(t, samples(s.Nettb, "127.0.0.1:9002"), released)
}

func TestWhatAKilledReleasedCommandLeft(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"set eth0 --rule web --proto tcp --rate 5mbit", "set eth0 --rate 20mbit", "clear eth0"} {
		t.Run(line, func(t *testing.T) {
			s, _ := emptyScene(t)
			killAndRecover := func(step int) (steps int) {
				s.Nettb.Released().Must("set", "eth0", "--rate", "10mbit")
				steps, err := labtest.KillAfter(s.Nettb.Namespace, s.Nettb.Released().Command(strings.Fields(line)...), step)
				require.NoError(t, err)
				s.Nettb.Must("upgrade")
				found := limits(s.Nettb, "status")
				if !strings.HasPrefix(line, "clear") || len(found) > 0 {
					require.Len(t, found, 1, "killed after step %d", step)
					require.Equal(t, limit{Target: "eth0", Direction: "egress", State: "enforced", Rules: found[0].Rules}, found[0], "killed after step %d", step)
				}
				s.Nettb.Must("clear", "--all")
				require.Equal(t, s.Before, Snapshot(t, s.Nettb.StateDir, s.Ends...), "killed after step %d", step)
				return steps
			}
			if labtest.Emulated() {
				killAndRecover(8)
				return
			}
			for _, step := range rand.New(rand.NewPCG(1, 1)).Perm(killAndRecover(0))[:6] {
				killAndRecover(step + 1)
			}
		})
	}
}
