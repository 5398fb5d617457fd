//go:build containers

package containers

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// podBehind adds a pod whose veth has a network's own name, with 10 Mbit/s in each direction.
func (n *cniNode) podBehind(veth string) (outer, inner *lab.End) {
	pod := n.pod("web", nil)
	outer, inner, err := lab.Connect(n.host.Namespace, veth, pod.Namespace, "eth0", 9, lab.Options{})
	require.NoError(n.t, err)
	require.NoError(n.t, inner.RouteViaPeer())
	n.nettb.CNI("ADD", "web", inner, `"egressRate": 10000000`, `"ingressRate": 10000000`)
	return outer, inner
}

func (n *cniNode) tc(format string, args ...any) {
	n.t.Helper()
	result := n.nettb.Exec(exec.Command("sh", "-ec", fmt.Sprintf(format, args...)))
	require.Zero(n.t, result.Code, result.Stderr)
}

// Cilium's program on the uplink writes the pod's address into a frame, and puts it straight into the pod.
func TestCNIHoldsADownloadThatSkipsTheHostsEndOfTheVeth(t *testing.T) {
	t.Parallel()
	const frameStart, frameEnd, protocol, ipv4 = 76, 80, 16, 0x0008
	n := newCNINode(t)
	outer, inner := n.podBehind("lxc0123456789ab")
	steps := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, protocol, asm.Word), asm.JNE.Imm(asm.R2, ipv4, "pass"),
		asm.LoadMem(asm.R2, asm.R1, frameStart, asm.Word), asm.LoadMem(asm.R3, asm.R1, frameEnd, asm.Word),
		asm.Mov.Reg(asm.R4, asm.R2), asm.Add.Imm(asm.R4, int32(len(inner.MAC))), asm.JGT.Reg(asm.R4, asm.R3, "pass"),
	}
	for i, octet := range inner.MAC {
		steps = append(steps, asm.StoreImm(asm.R2, int16(i), int64(octet), asm.Byte))
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: append(steps,
		asm.Mov.Imm(asm.R1, int32(outer.Index)), asm.Mov.Imm(asm.R2, 0), asm.FnRedirectPeer.Call(), asm.Return(),
		asm.Mov.Imm(asm.R0, 0).WithSymbol("pass"), asm.Return())})
	require.NoError(t, err)
	defer program.Close()
	// Nothing gets to the pod by the usual way.
	n.tc("tc qdisc add dev eth0 clsact; ip route add blackhole %s", inner.IPv4)
	require.NoError(t, n.host.Sysctl("net/ipv4/ip_forward", "1"))
	for _, device := range []string{"all", outer.Name} {
		require.NoError(t, n.host.Sysctl("net/ipv4/conf/"+device+"/rp_filter", "0"))
	}
	require.NoError(t, inner.AddNeighbour(outer.IPv4))
	require.NoError(t, n.host.Netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: n.host.Index, Parent: netlink.HANDLE_MIN_INGRESS, Protocol: unix.ETH_P_ALL, Priority: 1},
		Fd:          program.FD(), Name: "network", DirectAction: true,
	}))
	assertCNIHeld(t, n.outside, inner, 10e6)
	assertCNIHeld(t, inner, n.outside, 10e6)
	assert.Contains(t, n.nettb.Must("status").Stdout, "NET_ADMIN")
}

// Calico adds these qdiscs a moment after the pod, and fails if the places are taken.
func TestCNILeavesCalicoItsQdiscs(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	outer, inner := n.podBehind("cali0123456789a")
	require.NoError(t, n.host.Sysctl("net/ipv4/ip_forward", "1"))
	n.tc(`tc qdisc add dev %[1]s root handle 1: tbf rate 20mbit burst 512mb latency 25ms
		ip link add bwcali0 up type ifb
		tc qdisc add dev bwcali0 root handle 1: tbf rate 20mbit burst 512mb latency 25ms
		tc qdisc add dev %[1]s ingress
		tc filter add dev %[1]s ingress prio 1 protocol all u32 match u32 0 0 action mirred egress redirect dev bwcali0`, outer.Name)
	assertCNIHeld(t, n.outside, inner, 10e6)
	assertCNIHeld(t, inner, n.outside, 10e6)
	assert.Equal(t, []string{"pod:shop/web egress 10000000 enforced", "pod:shop/web ingress 10000000 enforced"}, n.limits())
}
