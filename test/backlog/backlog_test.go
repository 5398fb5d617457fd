// Package backlog changes and removes limits, and their devices, while their queues are full. That is
// where a qdisc's faults lie, so it runs only in a guest, which scripts/in-kernel fails if the kernel
// reports one. It is a package of its own as it takes fq away from the whole guest.
package backlog

import (
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const patience, pollInterval, longestQueue = time.Minute, 100 * time.Millisecond, 2 * time.Second

func TestFullQueues(t *testing.T) {
	if !labtest.Emulated() {
		t.Skip("may bring out a fault of the kernel")
	}
	// Other tests run released builds, which do draw complaints.
	complaints := func() int {
		log, err := exec.Command("dmesg").Output()
		require.NoError(t, err)
		return strings.Count(string(log), "netlink: 'nettb'")
	}
	before := complaints()
	for _, qdisc := range []string{"fq", "htb"} {
		t.Run(qdisc, func(t *testing.T) {
			if qdisc == "htb" {
				removeFQ(t)
			} else if exec.Command("modprobe", "sch_fq").Run() != nil {
				t.Skip("this guest has no fq")
			}
			for direction, device := range map[string]string{"--egress": "out0", "--ingress": "in0"} {
				t.Run(direction[2:], func(t *testing.T) {
					t.Parallel()
					newRouter(t, qdisc, device, direction).changeAndRemove()
				})
			}
		})
	}
	assert.LessOrEqual(t, complaints(), before, "the kernel has no complaint about a request")
}

// removeFQ lasts until the test ends. The module is in use until earlier tests' namespaces have gone.
func removeFQ(t *testing.T) {
	const file = "/etc/modprobe.d/no-fq.conf"
	require.NoError(t, os.MkdirAll("/etc/modprobe.d", 0o755))
	require.NoError(t, os.WriteFile(file, []byte("install sch_fq /bin/false\n"), 0o644))
	t.Cleanup(func() { assert.NoError(t, os.Remove(file)) })
	require.Eventually(t, func() bool {
		_, err := os.Stat("/sys/module/sch_fq")
		return err != nil || exec.Command("rmmod", "sch_fq").Run() == nil
	}, patience, pollInterval, "fq is unloaded")
}

// A router is offered more than its limit passes, to two ports, all the time.
type router struct {
	*lab.Network
	t                        *testing.T
	nettb                    *labtest.Runner
	qdisc, device, direction string
	sink                     *lab.Sink
	stopFlood                func()
}

func newRouter(t *testing.T, qdisc, device, direction string) *router {
	n := labtest.Routed(t)
	return &router{n, t, labtest.Nettb(t, n.RouterOut.Namespace), qdisc, device, direction, labtest.Sink(t, n.Receiver), nil}
}

func (r *router) startFlood() {
	ctx, cancel := context.WithCancel(r.t.Context())
	var senders sync.WaitGroup
	for i, to := range []netip.AddrPort{r.sink.Addr, netip.AddrPortFrom(r.Receiver.IPv4, 9)} {
		// A sender fails once its device is deleted. Until then, awaitFull shows that it sends.
		// Under a steady clock, senders of one pace would stay in step, and a policer pass only one.
		senders.Go(func() { _, _ = lab.UDP{Rate: 400e3 - 31e3*float64(i), Flows: 4}.Send(ctx, r.Sender, to) })
	}
	r.stopFlood = func() { cancel(); senders.Wait() }
}

func (r *router) changeAndRemove() {
	r.set("--mode shape --rate 100kbit")
	r.startFlood()
	defer func() { r.stopFlood() }()
	const shares = "--rule nine --dport 9 --weight 3 --min-rate 20kbit"
	for _, settings := range []string{
		"--rate 400kbit",
		"--rate 50kbit", // the queue would take too long, and is made anew
		shares,
		"--share-by src --rate 100kbit",
		"--rule nine --weight none --min-rate none --rate 30kbit", // its class gets another parent
		"--share-by none",
	} {
		r.awaitFull()
		r.set(settings)
	}
	r.awaitFull()
	r.nettb.Must("clear", r.device, r.direction, "--rule", "nine")
	r.awaitFull()
	r.set("--mode police")
	r.awaitArrivals()
	r.set("--mode shape")
	r.awaitFull()
	r.nettb.Must("clear", r.device)
	assert.Equal(r.t, []string{"in0", "lo", "out0"}, r.links())
	r.awaitArrivals()

	r.set("--mode shape --rate 100kbit")
	r.set(shares)
	if own := r.awaitFull(); own != r.device {
		r.ip("link", "del", own)
		r.awaitArrivals()
		r.set(shares)
		r.awaitFull()
	}
	r.ip("link", "del", r.device)
	r.nettb.Must("clear", "--all")
	assert.Len(r.t, r.links(), 2, "loopback and the other interface")
}

func (r *router) set(settings string) {
	r.t.Helper()
	r.nettb.Must(append([]string{"set", r.device, r.direction}, strings.Fields(settings)...)...)
}

func (r *router) ip(args ...string) {
	r.t.Helper()
	_, err := r.RouterOut.Output(exec.Command("ip", args...))
	require.NoError(r.t, err)
}

func (r *router) links() (names []string) {
	links, err := r.RouterOut.Netlink.LinkList()
	require.NoError(r.t, err)
	for _, link := range links {
		names = append(names, link.Attrs().Name)
	}
	slices.Sort(names)
	return names
}

func (r *router) awaitArrivals() {
	r.t.Helper()
	before := r.sink.Count()
	require.Eventually(r.t, func() bool { return r.sink.Count() > before+3 }, patience, pollInterval, "traffic flows")
}

// awaitFull waits until traffic flows and packets wait in the right qdisc, and returns its device.
func (r *router) awaitFull() string {
	r.t.Helper()
	r.awaitArrivals()
	for range 10 {
		if device := r.deviceWithBacklog(); device != "" {
			return device
		}
		// An HTB that was made anew stays empty for as long as the flood keeps the bucket in debt.
		r.stopFlood()
		time.Sleep(longestQueue)
		r.startFlood()
		r.awaitArrivals()
	}
	require.FailNow(r.t, "no packets wait in "+r.qdisc)
	return ""
}

func (r *router) deviceWithBacklog() string {
	var qdiscs []struct {
		Kind, Dev string
		Qlen      int
	}
	output, err := r.RouterOut.Output(exec.Command("tc", "-statistics", "-json", "qdisc"))
	require.NoError(r.t, err)
	require.NoError(r.t, json.Unmarshal(output, &qdiscs))
	for _, qdisc := range qdiscs {
		if qdisc.Kind == r.qdisc && qdisc.Qlen > 2 {
			return qdisc.Dev
		}
	}
	return ""
}
