package loader_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/policy"
)

// listenVariable makes the test binary hold a TCP and a UDP port on every address.
const listenVariable = "NETTB_TEST_LISTEN"

// holdPort closes its output once it listens, and returns when its input ends.
func holdPort(port string) {
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	tcp, err := config.Listen(context.Background(), "tcp", ":"+port)
	if err != nil {
		panic(err)
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", ":"+port)
	if err != nil {
		panic(err)
	}
	defer udp.Close()
	_ = os.Stdout.Close()
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// listenInCgroup makes a cgroup, and holds the port from inside it until the test ends.
func listenInCgroup(t *testing.T, ns *lab.Namespace, folder string, port uint16) {
	require.NoError(t, os.Mkdir(folder, 0o755))
	t.Cleanup(func() { assert.NoError(t, os.Remove(folder)) })
	group, err := os.Open(folder)
	require.NoError(t, err)
	defer group.Close()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), fmt.Sprint(listenVariable, "=", port))
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, ns.Start(cmd))
	t.Cleanup(func() {
		_ = input.Close()
		assert.NoError(t, cmd.Wait())
	})
	_, err = io.Copy(io.Discard, output)
	require.NoError(t, err)
}

func TestCgroupRuleAtIngress(t *testing.T) {
	t.Parallel()
	const inside, outside, closed = 7000, 7001, 7002
	n := labtest.Routed(t, labtest.Silent)
	root, err := cgroup.Root()
	require.NoError(t, err)
	top, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	slice := filepath.Join(top, "slice")
	require.NoError(t, os.Mkdir(slice, 0o755))
	t.Cleanup(func() { assert.NoError(t, os.Remove(slice)); assert.NoError(t, os.Remove(top)) })
	listenInCgroup(t, n.RouterIn.Namespace, filepath.Join(slice, "service"), inside)
	listenInCgroup(t, n.RouterIn.Namespace, filepath.Join(top, "other"), outside)

	in0 := egressOf(t, n.RouterIn).ingress()
	in0.set("rule=absent cgroup=/nettb-test-absent rate=1mbit rule=job cgroup=/" + filepath.Base(top) + "/slice rate=1mbit")
	// matches reports whether the rule took all that arrived, and fails if it took only some.
	matches := func(packets uint64, send func() error) bool {
		before, after := in0.stats(), in0.stats()
		require.NoError(t, send())
		await(t, "the packets arrive", func() bool {
			after = in0.stats()
			return after.Passed.Packets >= before.Passed.Packets+packets
		})
		after = in0.stats()
		taken := after.Rules[1].Passed.Packets - before.Rules[1].Passed.Packets
		require.Contains(t, []uint64{0, packets}, taken)
		return taken > 0
	}
	udp := func(to netip.Addr, port uint16) bool {
		return matches(1, func() error {
			_, err := lab.UDP{Count: 1}.Send(t.Context(), n.Sender, netip.AddrPortFrom(to, port))
			return err
		})
	}
	tcp := func(to netip.Addr, port uint16) bool {
		return matches(2, func() error { // the handshake's first packet and its last
			return n.Sender.Do(func() error {
				dialer := net.Dialer{KeepAlive: -1}
				conn, err := dialer.Dial("tcp", netip.AddrPortFrom(to, port).String())
				if err == nil {
					t.Cleanup(func() { _ = conn.Close() })
				}
				return err
			})
		})
	}
	for _, isIPv6 := range []bool{false, true} {
		local := n.RouterIn.Addr(isIPv6)
		assert.True(t, udp(local, inside), local)
		assert.True(t, tcp(local, inside), local)
		assert.False(t, udp(local, outside), local)
		assert.False(t, tcp(local, outside), local)
		assert.False(t, udp(local, closed), local)
		assert.False(t, udp(n.Receiver.Addr(isIPv6), inside), "what is forwarded belongs to no socket")
	}
	assert.Zero(t, in0.stats().Rules[0].Passed)
}

func TestACgroupRuleIsRefusedForAPodsDownload(t *testing.T) {
	t.Parallel()
	download, _ := addPod(t, labtest.Pair(t).Receiver, policy.Ingress, "rate=4mbit")
	_, err := download.try("rule=job cgroup=a.slice rate=1mbit")
	assert.ErrorContains(t, err, "rule job: cgroup cannot match a download that is limited outside the container")
}
