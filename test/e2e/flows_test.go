package e2e

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

type listedFlow struct {
	Target, Direction, Rule, Proto, Src, Dst, Process string
	Sport, Dport, Flows, PID                          int
	counters
	LimitedBy string `json:"limited_by"`
	Rate      uint64 `json:"rate_bits_per_second"`
	Limit     uint64 `json:"limit_bits_per_second"`
}

func listFlows(nettb *labtest.Runner, flags string) []listedFlow {
	return labtest.JSON[struct{ Flows []listedFlow }](nettb, words("flows "+flags)...).Flows
}

func sendDatagrams(t *testing.T, from *lab.End, udp lab.UDP, to netip.Addr, port uint16) {
	t.Helper()
	_, err := udp.Send(t.Context(), from, netip.AddrPortFrom(to, port))
	require.NoError(t, err)
}

// keepSending sends 1 Mbit/s to port 9 until the test ends.
func keepSending(t *testing.T, from *lab.End) {
	done := make(chan error)
	go func() {
		_, err := lab.UDP{Rate: 1e6, SourcePort: 4000}.Send(t.Context(), from, netip.AddrPortFrom(from.Peer.IPv4, 9))
		done <- err
	}()
	t.Cleanup(func() { assert.NoError(t, <-done) })
}

func TestFlowsCountsFiltersSortsAndGroups(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 1gbit")...)
	nettb.Must(words("set eth0 --rule slow --dport 873 --rate 1kbit --burst 1500")...)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 30, SourcePort: 1001}, n.Receiver.IPv4, 53)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 20, SourcePort: 1002}, n.Receiver.IPv6, 53)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 50, SourcePort: 1003}, n.Receiver.IPv4, 873)

	all := listFlows(nettb, "eth0 --all")
	require.Len(t, all, 3)
	assert.Equal(t, listedFlow{
		Target: "eth0", Direction: "egress", Proto: "udp", Src: "10.0.1.1", Sport: 1001, Dst: "10.0.1.2", Dport: 53,
		counters: counters{Passed: count{30, 30_000}}, Limit: 1e9,
	}, all[0])
	slow := all[2]
	assert.Equal(t, []string{"slow", "rule"}, []string{slow.Rule, slow.LimitedBy})
	assert.Equal(t, []uint64{1000, 50}, []uint64{slow.Limit, slow.Passed.Packets + slow.Dropped.Packets})

	for flags, want := range map[string][]int{
		"--throttled": {1003}, "--sort drops --limit 2": {1003, 1001}, "--host fd00::/16": {1002}, "--src 10.0.1.2": nil,
		"--port 1002,800-900": {1002, 1003}, "--dst 10.0.1.2 --dport 53": {1001}, "--proto tcp": nil, "--rule slow --proto udp": {1003},
	} {
		var ports []int
		for _, flow := range listFlows(nettb, "--all "+flags) {
			ports = append(ports, flow.Sport)
		}
		assert.Equal(t, want, ports, flags)
	}
	assert.Equal(t, []listedFlow{{
		Target: "eth0", Direction: "egress", Dst: "10.0.1.2", Flows: 2, LimitedBy: "rule", Limit: 1000,
		counters: counters{Passed: count{30 + slow.Passed.Packets, 30_000 + slow.Passed.Bytes}, Dropped: slow.Dropped},
	}}, listFlows(nettb, "--all --by dst --limit 1"))
	assert.Regexp(t, `(?m)^eth0 +egress +- +udp +\[fd00:0:0:1::1\]:1002 +\[fd00:0:0:1::2\]:53 .* 20.0 kB `, nettb.Must("flows", "--all").Stdout)
}

func TestFlowsMeasuresRates(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --mode police --flow-rate 400kbit --flow-burst 2000")...)
	keepSending(t, n.Sender)
	servetest.Await(t, "a flow at its limit", func() bool {
		found := listFlows(nettb, "--interval 500ms")
		return len(found) == 1 && found[0].LimitedBy == "flow" && found[0].Limit == 400e3 && found[0].Rate > 300e3 && found[0].Rate < 500e3
	})
}

func TestFlowsRefusesBadFlags(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	assert.JSONEq(t, `{"flows":[]}`, nettb.Must("flows", "--json").Stdout)
	assertRefused(t, nettb.Run("flows", "eth9"), 2, "does not exist")
	for line, phrase := range map[string]string{
		"flows --sort size": "bytes, drops", "flows --limit -1": "negative", "flows --host 10.0.0": "not an address",
		"flows --rule typo": "names no rule", "top --interval 0s": "too short", "top --count -1": "negative",
	} {
		assertRefused(t, nettb.Run(words(line)...), 2, phrase)
	}
}

// handSocketTo leaves a UDP socket, which has sent one datagram, to a process of that name alone.
func handSocketTo(t *testing.T, nettb *labtest.Runner, name string, from *lab.End, port int) (pid int) {
	t.Helper()
	var socket *net.UDPConn
	require.NoError(t, from.Do(func() (err error) {
		socket, err = net.ListenUDP("udp", &net.UDPAddr{Port: port})
		return err
	}))
	defer socket.Close()
	_, err := socket.WriteToUDPAddrPort([]byte("hello"), netip.AddrPortFrom(from.Peer.IPv4, 9))
	require.NoError(t, err)
	file, err := socket.File()
	require.NoError(t, err)
	defer file.Close()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.Symlink(labtest.Binary(t, "nettb"), path))
	cmd := exec.Command(path, "top", "--interval", "1h", "--state-dir", t.TempDir())
	cmd.ExtraFiles = []*os.File{file}
	return servetest.Launch(t, nettb.In(from.Namespace), cmd).Pid()
}

func TestFlowsNamesProcessesInTheTargetsNamespace(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	router := labtest.Nettb(t, n.RouterIn.Namespace)
	// The router has a socket on the same port, which has nothing to do with what it forwards.
	idle := handSocketTo(t, router, "idle", n.RouterOut, 4000)
	inside := handSocketTo(t, router, "first", n.Sender, 3999)
	router.Must("set", "out0")
	router.Must("set", "pid:"+strconv.Itoa(inside)+"/eth0")
	sender := handSocketTo(t, router, "sender", n.Sender, 4001)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 1, SourcePort: 4000}, n.Receiver.IPv4, 9)

	servetest.Await(t, "the sender's name", func() bool {
		found := listFlows(router, "--all --sport 4001")
		return len(found) == 1 && found[0].Process == "sender" && found[0].PID == sender
	})
	forwarded := listFlows(router, "out0 --all --sport 4000")
	require.Len(t, forwarded, 1)
	assert.Zero(t, forwarded[0].PID, "the router's is %d", idle)
}

const hostileName = "a\x1b[2J\u009b\u202e\xffz"

func assertPrintable(t *testing.T, text string) {
	t.Helper()
	assert.Equal(t, strings.ToValidUTF8(text, "?"), text)
	assert.False(t, strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), "%q", text)
}

func TestFlowsAndTopKeepHostileNamesText(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--rate", "1gbit", "--mode", "police")
	handSocketTo(t, nettb, hostileName, n.Sender, 4000)
	renameLink(t, n.Sender, hostileName)
	for _, line := range []string{"flows --all", "flows --all --by process", "top --count 1 --interval 10ms"} {
		text, encoded := nettb.Must(words(line)...), nettb.Must(words(line+" --json")...)
		assertPrintable(t, text.Stdout+text.Stderr+encoded.Stdout+encoded.Stderr)
		assert.Contains(t, text.Stdout, `a\x1b[2J\u009b\u202e`, line)
	}
	servetest.Await(t, "the process's name", func() bool {
		found := listFlows(nettb, "--all --sport 4000")
		return len(found) == 1 && found[0].Process == strings.ToValidUTF8(hostileName, "\ufffd")
	})
}
