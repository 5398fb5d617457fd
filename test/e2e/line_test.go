package e2e

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

type lineStatus struct {
	targetStatus
	RateNow float64  `json:"rate_now_bits_per_second"`
	Notes   []string `json:"notes"`
	Latency bool     `json:"latency"`
	Probing bool     `json:"probing"`
	Delay   *int64   `json:"line_delay_ns"`
}

func linesOf(nettb *labtest.Runner) []lineStatus {
	return labtest.JSON[struct{ Targets []lineStatus }](nettb, "status").Targets
}

type timedFlow struct {
	Sport       uint16
	RTT         float64 `json:"rtt_us"`
	Retransmits uint64  `json:"retransmits"`
}

// modemAt gives an interface a rate, and a queue of so many bytes.
func modemAt(t *testing.T, end *lab.End, rate string, queue int) {
	t.Helper()
	_, err := end.Output(exec.Command("tc", "qdisc", "replace", "dev", end.Name, "root", "tbf", "rate", rate, "burst", "4k", "limit", fmt.Sprint(queue)))
	require.NoError(t, err)
}

func bulkTCP(t *testing.T, tcp lab.TCP, from, to *lab.End) *lab.TCPFlow {
	t.Helper()
	flow, err := tcp.Start(t.Context(), from, to)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, flow.Wait()) })
	return flow
}

// floodUDP sends until the test ends, or stop is called.
func floodUDP(t *testing.T, from *lab.End, to netip.AddrPort, rate float64) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, err := lab.UDP{Size: 1400, Rate: rate}.Send(ctx, from, to)
		assert.NoError(t, err)
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func soon(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 40*time.Second, 100*time.Millisecond)
}

func TestARateFollowsTheLineAndOutlastsItsService(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	modemAt(t, n.RouterOut, "8mbit", 500_000)
	assert.Contains(t, nettb.Must("set", "eth0", "--rate", "auto", "--ingress-rate", "5mbit..50mbit", "--probe", "none").Stdout, "it follows the line")
	nettb.Must("set", "eth0", "--rule", "web", "--dport", "80", "--min-rate", "30mbit")
	first := linesOf(nettb)
	require.Len(t, first, 2)
	assert.Equal(t, []float64{100e6, 50e6}, []float64{first[0].RateNow, first[1].RateNow})
	assert.True(t, first[1].Latency)

	flow := bulkTCP(t, lab.TCP{IPv6: true}, n.Sender, n.Receiver)
	soon(t, func(c *assert.CollectT) {
		from := time.Now().Add(-time.Second)
		status := linesOf(nettb)[0]
		assert.InDelta(c, 8e6, status.RateNow, 2e6)
		assert.Equal(c, "enforced", status.State)
		assert.Greater(c, flow.Rate(from, time.Now()), 4e6)
		if assert.NotNil(c, status.Delay) {
			assert.Less(c, time.Duration(*status.Delay), 30*time.Millisecond)
		}
	})
	assert.Equal(t, 2, strings.Count(nettb.Must("export").Stdout, "probe: none"))

	labtest.SignalBackground(t, nettb.StateDir, syscall.SIGTERM)
	held := linesOf(nettb)[0]
	assert.Less(t, held.RateNow, 12e6)
	assert.Equal(t, "enforced", held.State)
	assert.Contains(t, strings.Join(held.Notes, "\n"), "does not follow the line")

	nettb.Must("clear", "--all")
	rebooted := labtest.Nettb(t, labtest.Pair(t).Sender.Namespace)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must("set", "eth0", "--rate", "auto")
	assert.InDelta(t, 8e6, linesOf(rebooted)[0].RateNow, 4e6)
}

func TestADownloadFollowsTheLine(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t)
	nettb := labtest.Nettb(t, n.Receiver.Namespace)
	modemAt(t, n.RouterOut, "8mbit", 500_000)
	nettb.Must("set", "eth0", "--ingress-rate", "auto")
	flow := bulkTCP(t, lab.TCP{}, n.Sender, n.Receiver)
	soon(t, func(c *assert.CollectT) {
		from, all := time.Now().Add(-time.Second), linesOf(nettb)
		require.Len(c, all, 1)
		assert.InDelta(c, 8e6, all[0].RateNow, 2e6)
		assert.Greater(c, flow.Rate(from, time.Now()), 4e6)
	})
}

func TestProbesGoOnlyWhileOtherTrafficLoadsTheLine(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	modemAt(t, n.RouterOut, "4mbit", 250_000)
	sink, err := n.Receiver.Listen(n.Receiver.IPv4, 443)
	require.NoError(t, err)
	defer sink.Close()
	probes := func() int {
		output, err := n.Sender.Output(exec.Command("nstat", "-asjz", "IcmpOutMsgs"))
		require.NoError(t, err)
		return labtest.Decode[struct{ Kernel struct{ IcmpOutMsgs int } }](t, labtest.Result{Stdout: string(output)}).Kernel.IcmpOutMsgs
	}
	nettb.Must("set", "eth0", "--rate", "1mbit..6mbit", "--probe", "none")
	stop := floodUDP(t, n.Sender, sink.Addr, 6e6)
	assert.False(t, linesOf(nettb)[0].Probing)
	assert.Zero(t, probes())

	nettb.Must("set", "eth0", "--probe", "auto")
	soon(t, func(c *assert.CollectT) { assert.Less(c, linesOf(nettb)[0].RateNow, 4.5e6) })
	stop()
	soon(t, func(c *assert.CollectT) { assert.False(c, linesOf(nettb)[0].Probing) })
	sent := probes()
	time.Sleep(500 * time.Millisecond)
	assert.Positive(t, sent)
	assert.Equal(t, sent, probes())
}

func senderRTT(t require.TestingT, sender *lab.End, flow *lab.TCPFlow) (microseconds float64) {
	family := map[bool]uint8{false: unix.AF_INET, true: unix.AF_INET6}[flow.Source.Addr().Is6()]
	require.NoError(t, sender.Do(func() error {
		sockets, err := netlink.SocketDiagTCPInfo(family)
		for _, socket := range sockets {
			if socket.TCPInfo != nil && socket.InetDiagMsg.ID.SourcePort == flow.Source.Port() {
				microseconds = float64(socket.TCPInfo.Rtt)
			}
		}
		return err
	}))
	return microseconds
}

func timedFlowOf(nettb *labtest.Runner, flow *lab.TCPFlow) timedFlow {
	for _, found := range labtest.JSON[struct{ Flows []timedFlow }](nettb, "flows").Flows {
		if found.Sport == flow.Source.Port() {
			return found
		}
	}
	return timedFlow{}
}

func TestRoundTripsAgreeWithTheSenderAndShowAQueueInTheModem(t *testing.T) {
	t.Parallel()
	for _, isIPv6 := range []bool{false, true} {
		t.Run(fmt.Sprint("IPv6 ", isIPv6), func(t *testing.T) {
			t.Parallel()
			n := labtest.Routed(t)
			nettb := labtest.Nettb(t, n.Sender.Namespace)
			modemAt(t, n.RouterOut, "4mbit", 60_000)
			nettb.Must("set", "eth0", "--rate", "200mbit", "--latency")
			flow := bulkTCP(t, lab.TCP{IPv6: isIPv6}, n.Sender, n.Receiver)
			soon(t, func(c *assert.CollectT) {
				found := timedFlowOf(nettb, flow)
				assert.Greater(c, found.RTT, 50e3)
				assert.InEpsilon(c, senderRTT(c, n.Sender, flow), found.RTT, 0.1)
				assert.Positive(c, found.Retransmits)
			})
			soon(t, func(c *assert.CollectT) {
				assert.Regexp(c, `the queue has moved to the modem: .* the line carried [34][.0-9]*mbit`, strings.Join(linesOf(nettb)[0].Notes, "\n"))
			})
		})
	}
}

func TestRoundTripsLeaveOutNettbsOwnQueue(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"out0 --egress", "in0 --ingress"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			n := labtest.Routed(t)
			nettb := labtest.Nettb(t, n.RouterOut.Namespace)
			nettb.Must(strings.Fields("set " + flags + " --rate 1mbit --latency")...)
			flow := bulkTCP(t, lab.TCP{}, n.Sender, n.Receiver)
			soon(t, func(c *assert.CollectT) {
				found := timedFlowOf(nettb, flow)
				assert.Positive(c, found.RTT)
				assert.Less(c, found.RTT, senderRTT(c, n.Sender, flow)/3)
			})
		})
	}
}

func TestASubscribersDelayAndLossHaveASide(t *testing.T) {
	t.Parallel()
	type sides struct {
		OwnRTT  int64  `json:"subscriber_side_rtt_us"`
		FarRTT  int64  `json:"far_side_rtt_us"`
		OwnLost uint64 `json:"subscriber_side_retransmits"`
		FarLost uint64 `json:"far_side_retransmits"`
	}
	// The router is the bottleneck, and nettb is before it or behind it.
	for _, isAtTheSubscriber := range []bool{true, false} {
		t.Run(fmt.Sprint(isAtTheSubscriber), func(t *testing.T) {
			t.Parallel()
			n := labtest.Routed(t)
			modemAt(t, n.RouterOut, "4mbit", 30_000)
			file := filepath.Join(t.TempDir(), "plans.csv")
			require.NoError(t, os.WriteFile(file, []byte("name,addresses,down,up,site\nflat,10.0.2.2,none,none,north\n"), 0o600))
			nettb, direction := labtest.Nettb(t, n.Sender.Namespace), "--egress"
			if !isAtTheSubscriber {
				nettb, direction = labtest.Nettb(t, n.Receiver.Namespace), "--ingress"
			}
			nettb.Must("set", "eth0", direction, "--subscribers", file, "--subscriber-side", "dst", "--latency")
			bulkTCP(t, lab.TCP{}, n.Sender, n.Receiver)
			soon(t, func(c *assert.CollectT) {
				s := labtest.JSON[struct{ Subscribers []sides }](nettb, "subscribers", "show", "flat").Subscribers[0]
				if !isAtTheSubscriber {
					s = sides{s.FarRTT, s.OwnRTT, s.FarLost, s.OwnLost}
				}
				assert.Greater(c, s.OwnRTT, int64(20e3))
				assert.Zero(c, s.FarRTT)
				assert.Greater(c, s.OwnLost, 4*s.FarLost)
			})
			assert.Regexp(t, `round trip .* ms`, nettb.Must("subscribers", "show", "flat").Stdout)
			assert.Regexp(t, `"name": ?"north",\s*"rtt_us"`, nettb.Must("stats", "--json").Stdout)
		})
	}
}

func TestARateThatCannotFollowIsRefused(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	for flags, cause := range map[string]string{
		"--rate 9mbit..5mbit":                     "the lower first",
		"--rate 5mbit..":                          "lacks a bound",
		"--rate 10pps..20pps":                     "bits or bytes",
		"--rate auto --mode police":               "use mode shape",
		"--rate auto --observe":                   "turn observe off",
		"--rule a --dport 80 --rate auto":         "is for a whole target",
		"--flow-rate auto":                        "is not a rate",
		"--rate 5mbit --probe 10.0.1.2":           "has no effect",
		"--rate auto --probe example":             "is not the address",
		"--rate auto --ingress-rate fast":         "--ingress-rate fast",
		"--ingress --ingress-rate 5mbit":          "both name the download",
		"--rule a --dport 1 --ingress-rate 1mbit": "is for the whole target",
	} {
		result := nettb.Run(strings.Fields("set eth0 " + flags)...)
		assert.Equal(t, 2, result.Code, flags)
		assert.Contains(t, result.Stderr, cause, flags)
	}
	modemAt(t, n.Sender, "8mbit", 10_000)
	assert.Contains(t, nettb.Run("set", "eth0", "--rate", "auto", "--ingress-rate", "auto").Stderr, "cannot shape")
	assert.Empty(t, linesOf(nettb))
}
