package released

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestAReleasedDownloadPolicesUntilItIsChanged(t *testing.T) {
	t.Parallel()
	nettb := labtest.Nettb(t, labtest.Pair(t).Receiver.Namespace)
	mode := func() string {
		return labtest.JSON[struct{ Targets []struct{ Mode string } }](nettb, "status").Targets[0].Mode
	}
	set := strings.Fields("set eth0 --ingress --rate 1mbit")
	nettb.Released().Must(set...)

	nettb.Must("upgrade")
	assert.Equal(t, "police", mode(), "upgraded")
	pins, err := filepath.Glob(filepath.Join(nettb.StateDir, "bpf", "if-*", "main-*"))
	require.NoError(t, err)
	require.Len(t, pins, 1)
	require.NoError(t, os.RemoveAll(pins[0]))
	assert.Contains(t, nettb.Must(set...).Stdout, "put back in force")
	assert.Equal(t, "police", mode(), "repaired")
	assert.Contains(t, nettb.Must(set...).Stdout, "an older nettb set this limit")

	nettb.Must(append(set, "--mode", "shape")...)
	assert.Equal(t, "shape", mode())
}

// ifbScene is a router whose download the second release has shaped, through an ifb.
func ifbScene(t *testing.T) (*lab.Network, *labtest.Runner, []Traces) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.RouterIn.Namespace)
	before := Snapshot(t, nettb.StateDir, n.RouterIn)
	nettb.As(labtest.SecondRelease).Must(setDownload...)
	require.Equal(t, "ifb", waitsIn(t, n, nettb).Type())
	return n, nettb, before
}

var setDownload = strings.Fields(fmt.Sprintf("set in0 --ingress --rate %dbit --burst %d --max-flows 256", Rate, Burst))

func waitsIn(t *testing.T, n *lab.Network, nettb *labtest.Runner) netlink.Link {
	t.Helper()
	limit := labtest.JSON[struct{ Targets []struct{ State, IFB string } }](nettb, "status").Targets[0]
	require.Equal(t, "enforced", limit.State)
	link, err := n.RouterIn.Netlink.LinkByName(limit.IFB)
	require.NoError(t, err)
	return link
}

func TestADownloadMovesFromItsIFB(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"upgrade": {"upgrade"}, "the same again": setDownload, "a change": append(slices.Clone(setDownload), "--queue", "300ms"),
	} {
		t.Run(name, func(t *testing.T) {
			n, nettb, before := ifbScene(t)
			sink, start := labtest.Sink(t, n.Receiver), time.Now()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			var sender errgroup.Group
			var offered int
			sender.Go(func() (err error) {
				offered, err = lab.UDP{Rate: 10 * Rate}.Send(ctx, n.Sender, sink.Addr)
				return err
			})
			labtest.AwaitFloor(t, Rate, sink.Meter)
			nettb.Must(command...)
			labtest.AwaitFloor(t, Rate, sink.Meter)
			stop()
			require.NoError(t, sender.Wait())

			// What would have waited may pass early during the move: a queue of 2 seconds at most.
			assert.LessOrEqual(t, float64(sink.Total()), Rate/8*(time.Since(start).Seconds()+2)+2*Burst+3*frameBytes)
			assert.Equal(t, offered, limits(nettb, "stats")[0].offered(), "each packet is counted once")
			veth := waitsIn(t, n, nettb)
			assert.Positive(t, veth.Attrs().Statistics.TxPackets)
			assert.ElementsMatch(t, []string{veth.Attrs().Name, veth.Attrs().Name + "r"}, labtest.Snapshot(t, n.RouterIn, nettb.StateDir).Detours)
			nettb.Must("clear", "--all")
			assert.Equal(t, before, Snapshot(t, nettb.StateDir, n.RouterIn))
		})
	}
}

func TestAnIFBThatSkipsAChainIsBrokenUntilTheUpgrade(t *testing.T) {
	t.Parallel()
	for _, hook := range []string{"ingress device in0", "egress device out0"} {
		t.Run(hook, func(t *testing.T) {
			n, nettb, _ := ifbScene(t)
			forbidden, allowed := labtest.Sink(t, n.Receiver), labtest.Sink(t, n.Receiver)
			_, err := n.RouterIn.Output(exec.Command("nft", fmt.Sprintf(
				"table netdev edge { chain scrub { type filter hook %s priority 0; udp dport %d drop; }; }", hook, forbidden.Addr.Port())))
			require.NoError(t, err)
			offer := func() {
				want := allowed.Count() + 5
				for _, sink := range []*lab.Sink{forbidden, allowed} {
					_, err := lab.UDP{Count: 5, Size: 100}.Send(t.Context(), n.Sender, sink.Addr)
					require.NoError(t, err)
				}
				servetest.Await(t, "the allowed packets", func() bool { return allowed.Count() == want })
			}
			offer()
			servetest.Await(t, "the forbidden packets", func() bool { return forbidden.Count() == 5 })
			status := nettb.Run("status", "--json")
			assert.Equal(t, 1, status.Code)
			assert.Contains(t, status.Stdout, "bypass the nftables chain scrub of table edge")

			nettb.Must("upgrade")
			require.Equal(t, "veth", waitsIn(t, n, nettb).Type())
			offer()
			assert.Equal(t, 5, forbidden.Count())
		})
	}
}

func TestAnIFBIsCleared(t *testing.T) {
	t.Parallel()
	for name, isRenamed := range map[string]bool{"as it is": false, "renamed": true} {
		t.Run(name, func(t *testing.T) {
			n, nettb, before := ifbScene(t)
			if ifb := waitsIn(t, n, nettb); isRenamed {
				require.NoError(t, errors.Join(n.RouterIn.Netlink.LinkSetDown(ifb), n.RouterIn.Netlink.LinkSetName(ifb, "moved")))
				assert.Contains(t, nettb.Run("status", "--json").Stdout, "its device moved is down")
			}
			nettb.Must("clear", "--all")
			assert.Equal(t, before, Snapshot(t, nettb.StateDir, n.RouterIn))
		})
	}
}

func TestADownloadThatAChainKeptFromWaitingWaitsAfterTheUpgrade(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.RouterIn.Namespace)
	_, err := n.RouterIn.Output(exec.Command("nft", "table netdev edge { chain scrub { type filter hook ingress device in0 priority 0; }; }"))
	require.NoError(t, err)
	nettb.As(labtest.SecondRelease).Must(setDownload...)
	assert.Contains(t, nettb.Must("status", "--json").Stdout, "`nettb upgrade` tries again")
	nettb.Must("upgrade")
	assert.Equal(t, "veth", waitsIn(t, n, nettb).Type())
}
