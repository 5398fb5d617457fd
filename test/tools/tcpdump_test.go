//go:build tools

package tools

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
)

// startTcpdump returns once tcpdump listens. The function that it returns waits for count packets.
func startTcpdump(t *testing.T, ns *lab.Namespace, count int, args ...string) (wait func() (path string)) {
	file, err := os.Create(filepath.Join(t.TempDir(), "capture.pcap"))
	require.NoError(t, err)
	defer file.Close()
	args = append([]string{"-n", "-Z", "root", "-s", "96", "-B", "16384", "-c", strconv.Itoa(count), "-w", "-"}, args...)
	cmd := exec.CommandContext(t.Context(), "tcpdump", append(args, "udp")...)
	cmd.Stdout = file
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, ns.Start(cmd))
	timeout := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	for lines := bufio.NewScanner(stderr); !strings.Contains(lines.Text(), "listening on"); {
		require.True(t, lines.Scan(), "tcpdump ended")
		t.Log(lines.Text())
	}
	return func() string {
		defer timeout.Stop()
		require.NoError(t, cmd.Wait(), "tcpdump missed packets")
		return file.Name()
	}
}

// tcpdump sees a packet just before an ingress limit does, so both get the same packets at nearly
// the same times, however uneven the sender is.
func TestReplayOfTcpdumpAgreesWithTheLiveLimit(t *testing.T) {
	const packets = 10_000
	limit := []string{"--ingress", "--mode=police", "--rate=8mbit", "--flow-rate=3mbit"}
	network := labtest.Pair(t, labtest.Silent)
	receiver, sink := network.Receiver.Namespace, labtest.Sink(t, network.Receiver)
	nettb := labtest.Nettb(t, receiver)
	nettb.Must(append([]string{"set", "eth0"}, limit...)...)
	captures := map[string]func() string{
		"Ethernet": startTcpdump(t, receiver, packets, "-i", "eth0", "--time-stamp-precision=nano"),
		"cooked":   startTcpdump(t, receiver, packets, "-i", "any", "-y", "LINUX_SLL"),
		"cooked 2": startTcpdump(t, receiver, packets, "-i", "any", "-y", "LINUX_SLL2"),
	}
	_, err := lab.UDP{Size: 1000, Count: packets, Rate: 40e6, Flows: 4}.Send(t.Context(), network.Sender, sink.Addr)
	require.NoError(t, err)

	for name, wait := range captures {
		replayed := labtest.JSON[maps.Counters](nettb, append([]string{"replay", wait()}, limit...)...)
		live := labtest.JSON[struct{ Targets []maps.Counters }](nettb, "stats").Targets[0]
		t.Logf("%s: %d packets pass live, and %d in the replay", name, live.Passed.Packets, replayed.Passed.Packets)
		require.NotZero(t, live.Dropped)
		assert.Equal(t, live.Passed.Plus(live.Dropped), replayed.Passed.Plus(replayed.Dropped), name)
		assert.InEpsilon(t, live.Passed.Bytes, replayed.Passed.Bytes, 0.01, name)
	}
}
