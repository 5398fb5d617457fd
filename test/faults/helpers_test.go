// Package faults tests that the real nettb keeps its limits, and tells the truth about them, when
// it is killed, raced, upgraded or denied privileges, and when things change behind its back.
package faults

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// force names a limit by its rate. Each has a burst for new flows by which traffic tells it apart.
type force uint64

const (
	noLimit  force = 0
	oldLimit force = 10_000_000
	newLimit force = 20_000_000

	oldFlags, oldBurst = " --rate 10mbit --flow-rate 1pps --flow-burst 5p", 5
	newFlags, newBurst = " --rate 20mbit --flow-rate 1pps --flow-burst 20p", 20
	probePackets       = 40
)

// rig is a pair of namespaces, and nettb in that of the sender.
type rig struct {
	*lab.Network
	t     *testing.T
	nettb *labtest.Runner
	// direction is that of the limit which the probes meet.
	direction string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	return &rig{n, t, labtest.Nettb(t, n.Sender.Namespace), "egress"}
}

func (r *rig) run(line string) labtest.Result {
	r.t.Helper()
	return r.nettb.Run(strings.Fields(line)...)
}

func (r *rig) must(line string) labtest.Result {
	r.t.Helper()
	return r.nettb.Must(strings.Fields(line)...)
}

var probePort atomic.Uint32

// inForce finds out with a new flow from the sender, and without asking nettb, which limit holds.
func (r *rig) inForce() force {
	r.t.Helper()
	probe := r.admitted
	if r.direction == "ingress" {
		probe = r.arrived
	}
	count := probe()
	require.GreaterOrEqual(r.t, count, oldBurst, "a packet was dropped that every limit allows")
	switch {
	case count < newBurst:
		return oldLimit
	case count < probePackets:
		return newLimit
	default:
		return noLimit
	}
}

// admitted sends the probe as a new flow, and counts what the sender's own interface takes.
func (r *rig) admitted() int {
	to := netip.AddrPortFrom(r.Receiver.IPv4, uint16(1000+probePort.Add(1)))
	var conn *net.UDPConn
	require.NoError(r.t, r.Sender.Do(func() (err error) {
		conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
		return err
	}))
	defer conn.Close()
	raw, err := conn.SyscallConn()
	require.NoError(r.t, err)
	// With this option a write fails if its packet is dropped on the way out.
	require.NoError(r.t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVERR, 1) }))
	require.NoError(r.t, err)
	sink, err := r.Receiver.Listen(to.Addr(), to.Port())
	require.NoError(r.t, err)
	defer sink.Close()

	admitted := 0
	for range probePackets {
		if _, err := conn.Write(make([]byte, 8)); !errors.Is(err, unix.ENOBUFS) {
			require.NoError(r.t, err)
			admitted++
		}
	}
	return admitted
}

type limit struct {
	Target, Direction, State, Reason string
	Outdated                         bool
	Rate                             force `json:"rate_bits_per_second"`
	Rules                            []limit
}

// status returns the limits, and checks that the exit status agrees with them.
func (r *rig) status() []limit {
	r.t.Helper()
	result := r.run("status --json")
	limits := labtest.Decode[struct{ Targets []limit }](r.t, result).Targets
	isBroken := slices.ContainsFunc(limits, func(l limit) bool { return l.State == "broken" })
	require.Equal(r.t, isBroken, result.Code != 0, "%+v", result)
	return limits
}

func (r *rig) requireOnly(target, state, reason string) limit {
	r.t.Helper()
	limits := r.status()
	require.Len(r.t, limits, 1)
	require.Equal(r.t, []string{target, state}, []string{limits[0].Target, limits[0].State}, limits[0].Reason)
	require.Contains(r.t, limits[0].Reason, reason)
	return limits[0]
}

// requireEnforced asks both traffic and nettb.
func (r *rig) requireEnforced(target string, want force) {
	r.t.Helper()
	require.Equal(r.t, want, r.inForce())
	require.Equal(r.t, want, r.requireOnly(target, "enforced", "").Rate)
}

// serials are the numbers that differ between two ways to the same state.
var serials = regexp.MustCompile(`(main-|guard-)\d+|( )[89a-f][0-9a-f]{3}:`)

// traces returns what is on both ends of the link, and in the state folder.
func (r *rig) traces() (both [2]labtest.Traces) {
	r.t.Helper()
	for i, end := range []*lab.End{r.Sender, r.Receiver} {
		both[i] = labtest.Snapshot(r.t, end, r.nettb.StateDir)
		for _, names := range [][]string{both[i].Files, both[i].Qdiscs} {
			for j, name := range names {
				names[j] = serials.ReplaceAllString(name, "$1$2")
			}
			slices.Sort(names)
		}
	}
	return both
}

// only returns the one path in the state folder that a pattern matches.
func (r *rig) only(pattern string) string {
	r.t.Helper()
	paths, err := filepath.Glob(filepath.Join(r.nettb.StateDir, pattern))
	require.NoError(r.t, err)
	require.Len(r.t, paths, 1)
	return paths[0]
}

func (r *rig) save(name, text string) string {
	path := filepath.Join(r.nettb.StateDir, name)
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// await polls on the test's own goroutine, for what the kernel finishes in the background.
func (r *rig) await(what string, isDone func() bool) {
	r.t.Helper()
	for start := time.Now(); !isDone(); time.Sleep(20 * time.Millisecond) {
		require.Less(r.t, time.Since(start), time.Minute, "waiting until %s", what)
	}
}
