package loader_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
)

// routersDownload is what a router receives on in0, and forwards by out0.
func routersDownload(t *testing.T) (*lab.Network, subject) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	return n, egressOf(t, n.RouterIn).ingress()
}

func TestEveryChainSeesADownloadOnce(t *testing.T) {
	for name, chain := range map[string]struct{ family, hook string }{
		"netdev ingress": {"netdev", "ingress device in0"},
		"inet ingress":   {"inet", "ingress device in0"},
		"netdev egress":  {"netdev", "egress device out0"},
		"prerouting":     {"inet", "prerouting"},
		"forward":        {"inet", "forward"},
	} {
		t.Run(name, func(t *testing.T) {
			n, in0 := routersDownload(t)
			forbidden := labtest.Sink(t, n.Receiver)
			in0.set(trainSettings)
			in0.shell(fmt.Sprintf("nft 'table %s edge { chain scrub { type filter hook %s priority 0; udp dport %d drop; meta l4proto udp counter; }; }'",
				chain.family, chain.hook, forbidden.Addr.Port()))
			assert.Empty(t, in0.requireState(loader.Enforced).Notes)
			assert.Equal(t, loader.Unchanged, in0.set(trainSettings).Action)

			send(t, lab.UDP{Count: 20}, n.Sender, forbidden)
			sendTrain(t, n)
			assert.Zero(t, forbidden.Count())
			assert.Contains(t, in0.shell("nft list ruleset"), fmt.Sprintf("counter packets %d ", trainFrames))
			assert.EqualValues(t, 20+trainFrames, in0.stats().Passed.Packets)
		})
	}
}

func TestAFrameComesBackAsItLeft(t *testing.T) {
	n, in0 := routersDownload(t)
	in0.set("rate=10mbit")
	for _, end := range []*lab.End{n.Sender, n.RouterIn} {
		require.NoError(t, end.Netlink.LinkSetMTU(end.Link(), 9000))
	}
	const local, tagged = "\x88\xb5", "\x81\x00\x00\x07"
	own, size := n.RouterIn.MAC, 100
	frames := map[string]struct {
		to     net.HardwareAddr
		header string
		size   int
	}{
		"meta pkttype broadcast":                        {net.HardwareAddr{255, 255, 255, 255, 255, 255}, local, size},
		"meta pkttype multicast":                        {net.HardwareAddr{1, 0, 0x5e, 0, 0, 9}, local, size},
		"meta pkttype other":                            {net.HardwareAddr{2, 0, 0, 0, 0, 9}, local, size},
		"meta pkttype host meta length 8900":            {own, local, 8900},
		"ether type 8021q vlan id 7":                    {own, tagged + local, size},
		"ether type 8021ad @ll,116,12 9 @ll,148,12 0x7": {own, "\x88\xa8\x00\x09" + tagged + local, size},
		"ether type 0x8864":                             {own, "\x88\x64", size},
	}
	var rules string
	for match := range frames {
		rules += match + " counter; "
	}
	in0.shell("nft 'table netdev edge { chain count { type filter hook ingress device in0 priority 0; " + rules + "}; }'")
	for _, f := range frames {
		frame := slices.Concat(f.to, n.Sender.MAC, []byte(f.header), make([]byte, f.size))
		_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: 1}.Send(t.Context(), n.Sender)
		require.NoError(t, err)
	}
	await(t, "each rule has met its frame", func() bool { return strings.Count(in0.shell("nft list ruleset"), "counter packets 1 ") == len(frames) })
	assert.EqualValues(t, len(frames), in0.veth().Attrs().Statistics.TxPackets)
}

func TestEachLimitOnTheHookCountsADownloadOnce(t *testing.T) {
	const counts, polices = "", "rate=100mbit mode=police"
	for name, c := range map[string]struct {
		lasting, temporary string
		isTemporaryFirst   bool
	}{
		"a temporary one comes later":       {trainSettings, counts, false},
		"a temporary one was there":         {trainSettings, polices, true},
		"a lasting one joins one that runs": {polices, trainSettings, true},
	} {
		t.Run(name, func(t *testing.T) {
			n, lasting := download(t)
			temporary := lasting
			var end func() error
			var err error
			temporary.Loader, end, err = lasting.Temporary("test")
			require.NoError(t, err)
			defer func() { require.NoError(t, n.Receiver.Do(end)) }()
			if !c.isTemporaryFirst {
				lasting.set(c.lasting)
			}
			temporary.set(c.temporary)
			lasting.set(c.lasting)
			sendTrain(t, n)
			assert.EqualValues(t, trainFrames, lasting.stats().Passed.Packets)
			assert.Empty(t, lasting.requireState(loader.Enforced).Notes)
			lasting.clear()
			assert.EqualValues(t, trainFrames, temporary.stats().Passed.Packets)
		})
	}
}

// addFirst puts a program ahead of all others on the ingress hook.
func addFirst(t *testing.T, end *lab.End, work asm.Instructions) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SchedCLS, Instructions: append(work, asm.Mov.Imm(asm.R0, int32(netlink.TC_ACT_UNSPEC)), asm.Return()),
	})
	require.NoError(t, err)
	defer program.Close()
	if !labtest.HasTCX(t) {
		require.NoError(t, end.Netlink.FilterAdd(&netlink.BpfFilter{
			FilterAttrs: netlink.FilterAttrs{LinkIndex: end.Index, Parent: netlink.HANDLE_MIN_INGRESS, Protocol: unix.ETH_P_ALL, Priority: 1},
			Fd:          program.FD(), Name: "first", DirectAction: true,
		}))
		return
	}
	require.NoError(t, end.Do(func() error {
		attached, err := link.AttachTCX(link.TCXOptions{Interface: end.Index, Program: program, Attach: ebpf.AttachTCXIngress, Anchor: link.Head()})
		if err == nil {
			t.Cleanup(func() { _ = attached.Close() })
		}
		return err
	}))
}

// setFields stores a value in fields of struct __sk_buff, by their offsets.
func setFields(value int32, offsets ...int16) asm.Instructions {
	work := asm.Instructions{asm.Mov.Imm(asm.R2, value)}
	for _, offset := range offsets {
		work = append(work, asm.StoreMem(asm.R1, offset, asm.R2, asm.Word))
	}
	return work
}

func TestAProgramAheadCannotMakeADownloadLoop(t *testing.T) {
	cb, markPriorityAndIndex := []int16{48, 52, 56, 60, 64}, []int16{8, 32, 44}
	for name, work := range map[string]asm.Instructions{
		"wipes cb":            setFields(0, cb...),
		"sets its own fields": setFields(5, markPriorityAndIndex...),
		"overwrites them all": append(setFields(5, slices.Concat(cb, markPriorityAndIndex)...), asm.FnSetHashInvalid.Call()),
	} {
		t.Run(name, func(t *testing.T) {
			n, eth0 := download(t)
			eth0.set(trainSettings)
			addFirst(t, n.Receiver, work)
			sendTrain(t, n)
			assert.EqualValues(t, trainFrames, eth0.veth().Attrs().Statistics.TxPackets)
			assert.EqualValues(t, trainFrames, eth0.stats().Passed.Packets)
		})
	}
}

// Under RPS a packet comes back on another CPU, and a capture holds on to it on the way.
func TestADownloadIsKnownAgainOnAnyCPU(t *testing.T) {
	n, eth0 := download(t)
	eth0.set(trainSettings)
	addFirst(t, n.Receiver, setFields(0, 48, 52))
	eth0.shell("unshare --mount sh -ec 'mount -t sysfs sysfs /sys; for cpus in /sys/class/net/*/queues/rx-*/rps_cpus; do echo 3 >$cpus || echo 1 >$cpus; done'")
	require.NoError(t, n.Receiver.Do(func() error {
		capture, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, int(nl.Swap16(unix.ETH_P_ALL)))
		if err == nil {
			t.Cleanup(func() { _ = unix.Close(capture) })
		}
		return err
	}))
	sendTrain(t, n)
	assert.EqualValues(t, trainFrames, eth0.veth().Attrs().Statistics.TxPackets)
	assert.EqualValues(t, trainFrames, eth0.stats().Passed.Packets)
}

func TestADownloadKeepsItsMark(t *testing.T) {
	const markAt = 8
	n, eth0 := download(t)
	eth0.set(trainSettings)
	// A program at the head sees both passes, and this one counts them in the mark.
	addFirst(t, n.Receiver, asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, markAt, asm.Word), asm.Add.Imm(asm.R2, 1), asm.StoreMem(asm.R1, markAt, asm.R2, asm.Word),
	})
	eth0.shell("nft 'table inet t { chain local { type filter hook input priority 0; meta mark != 2 drop; }; }'")
	sendTrain(t, n)
}
