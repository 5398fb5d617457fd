package faults

import (
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const setDownload = "set eth0 --ingress"

// newDownloadRig has nettb in the namespace of the receiver.
func newDownloadRig(t *testing.T) *rig {
	r := newRig(t)
	r.nettb, r.direction = r.nettb.In(r.Receiver.Namespace), "ingress"
	return r
}

// arrived sends the probe as a new flow, and counts what reaches the receiver's socket before one
// more datagram of another flow. From one CPU, that last one cannot overtake the others.
func (r *rig) arrived() int {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed, one unix.CPUSet
	require.NoError(r.t, unix.SchedGetaffinity(0, &allowed))
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	require.NoError(r.t, unix.SchedSetaffinity(0, &one))
	defer func() { require.NoError(r.t, unix.SchedSetaffinity(0, &allowed)) }()

	sink, err := r.Receiver.Listen(r.Receiver.IPv4, uint16(1000+probePort.Add(1)))
	require.NoError(r.t, err)
	defer sink.Close()
	last := netip.AddrPortFrom(r.Sender.IPv4, 2)
	for _, udp := range []lab.UDP{{Size: 50, Count: probePackets, SourcePort: 1}, {Size: 1000, Count: 1, SourcePort: last.Port()}} {
		_, err := udp.Send(r.t.Context(), r.Sender, sink.Addr)
		require.NoError(r.t, err)
	}
	count := -1
	r.await("the host receives", func() bool {
		count = slices.IndexFunc(sink.Arrivals(), func(a lab.Arrival) bool { return a.Source == last })
		return count >= 0
	})
	return count
}

func TestKillAFirstSetOfADownload(t *testing.T) {
	r := newDownloadRig(t)
	r.killAtEachStep(interruption{noLimit, newLimit, r.command("clear --all"), r.command(setDownload + newFlags)})
}

func TestKillClearOfADownload(t *testing.T) {
	r := newDownloadRig(t)
	r.killAtEachStep(interruption{oldLimit, noLimit, r.command(setDownload + oldFlags), r.command("clear eth0")})
}

func TestKillAChangeOfADownloadToPolicing(t *testing.T) {
	if labtest.Emulated() {
		t.Skip("takes too long in a guest")
	}
	r := newDownloadRig(t)
	r.killAtEachStep(interruption{
		oldLimit, newLimit, r.command(setDownload + " --mode auto" + oldFlags), r.command(setDownload + " --mode police" + newFlags),
	})
}

func TestKillTheMoveOfADownloadFromItsIFB(t *testing.T) {
	if labtest.Emulated() {
		t.Skip("takes too long in a guest")
	}
	r := newDownloadRig(t)
	setAsReleased := func() *exec.Cmd {
		r.must("clear --all")
		return r.nettb.As(labtest.SecondRelease).Command(strings.Fields(setDownload + oldFlags)...)
	}
	// The steps before these make the pair, as a first set does.
	lastSteps := func(steps int) []int {
		return slices.DeleteFunc(stepsToKill(steps), func(step int) bool { return step < steps-24 })
	}
	r.killAtSteps(interruption{oldLimit, oldLimit, setAsReleased, r.command("upgrade")}, lastSteps)
}

func TestADownloadNeedsNoMoreCapabilities(t *testing.T) {
	r := newDownloadRig(t)
	r.openUp()
	require.NoError(t, os.Chown(r.nettb.StateDir, nobody, nobody))
	r.mountForNobody()
	clean := r.traces()
	r.works(r.command(setDownload+oldFlags), toLoad...)
	require.Equal(t, oldLimit, r.inForce())
	status := r.asNobody(r.command("status --json")(), toRead...)
	require.Zero(t, status.Code, status.Stdout)
	require.Contains(t, status.Stdout, `"ifb"`)
	require.NotContains(t, status.Stdout, "another program")
	r.works(r.command("clear eth0"), toRead...)
	require.Equal(t, clean, r.traces())
}
