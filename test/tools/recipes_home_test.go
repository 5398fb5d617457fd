//go:build tools

package tools

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// travelTo picks the time zone in which it is now this hour, and waits for the limits to follow.
func (r *reader) travelTo(hour int) {
	ahead := (hour-time.Now().UTC().Hour()+36)%24 - 12
	r.nettb.Must("usage", "--time-zone", fmt.Sprintf("Etc/GMT%+d", -ahead))
	servetest.Await(r.T, "the limits to follow", func() bool { return r.nettb.Run("status", "--json").Code == 0 })
}

// timeFor is how long a transfer of so many bytes takes.
func (r *reader) timeFor(tcp lab.TCP, from, to *lab.End) time.Duration {
	start := time.Now()
	flow, err := tcp.Start(r.Context(), from, to)
	require.NoError(r, err)
	require.NoError(r, flow.Wait())
	return time.Since(start)
}

// assertSlow checks that a transfer flows, and takes as long as its rate says, less a burst.
func (r *reader) assertSlow(rate float64, tcp lab.TCP, from, to *lab.End) {
	tcp.Bytes = int64(rate / 8)
	assert.Greater(r, r.timeFor(tcp, from, to), 700*time.Millisecond)
}

// assertFast checks for ten times a rate.
func (r *reader) assertFast(rate float64, from, to *lab.End) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	flow, err := lab.TCP{}.Start(ctx, from, to)
	require.NoError(r, err)
	labtest.AwaitFloor(r, 20*rate, flow.Meter)
}

func (r *reader) theTabletIsSlowAtNight() {
	lan, tablet := r.ends["lan0"], r.deviceAt("02:00:5e:10:00:03", 13)
	r.travelTo(2)
	r.assertSlow(256e3, lab.TCP{}, lan, tablet)
	r.assertFast(256e3, lan, lan.Peer)
	assert.Regexp(r, `On schedule: rule bedtime until 0[78]:00\.`, r.nettb.Must("status").Stdout)
	r.travelTo(13)
	r.assertFast(256e3, lan, tablet)
}

func (r *reader) nightsAreFreeAndPlansHold() {
	lan, flat := r.ends["lan0"], r.subscriberAt("lan0", "100.64.0.12")
	used := func() uint64 {
		return labtest.JSON[struct {
			Usage []struct {
				Used uint64 `json:"used_bytes"`
			}
		}](r.nettb, "usage", "lan0").Usage[0].Used
	}
	r.travelTo(3)
	r.assertSlow(10e6, lab.TCP{}, lan, flat)
	assert.Zero(r, used())
	r.travelTo(13)
	r.assertSlow(10e6, lab.TCP{}, lan, flat)
	assert.Greater(r, used(), uint64(10e6/8))
}

// blockOf returns the first code of a language in the recipes.
func (r *reader) blockOf(language string) (path string) {
	page, err := os.ReadFile("../../docs/recipes.md")
	require.NoError(r, err)
	path = filepath.Join(r.dir, language)
	require.NoError(r, os.WriteFile(path, regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(page)[1], 0o600))
	return path
}

// The site is beyond wan0, with a name server of its own. Another is beyond eth0.
func (r *reader) onlyTheNamedSiteIsSlow() {
	router, site, other, client := r.nettb.Namespace, r.ends["wan0"].Peer, r.ends["eth0"].Peer, r.ends["lan0"].Peer
	require.NoError(r, router.Sysctl("net/ipv4/ip_forward", "1"))
	_, err := router.Output(exec.Command("nft", "-f", r.blockOf("nft")))
	require.NoError(r, err)
	dnsmasq := func(at *lab.End, args ...string) {
		args = append(args, "--no-daemon", "--no-resolv", "--no-hosts", "--bind-interfaces", "--listen-address="+at.IPv4.String())
		servetest.Launch(r.T, r.nettb.In(at.Namespace), exec.Command("dnsmasq", args...))
	}
	dnsmasq(site, "--conf-file=/dev/null", "--address=/video.example/"+site.IPv4.String(), "--address=/other.example/"+other.IPv4.String())
	dnsmasq(r.ends["lan0"], "--conf-file="+r.blockOf("ini"), "--server="+site.IPv4.String())
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (conn net.Conn, err error) {
		err = client.Do(func() (err error) {
			conn, err = net.Dial(network, r.ends["lan0"].IPv4.String()+":53")
			return err
		})
		return conn, err
	}}
	for _, name := range []string{"cdn.video.example.", "other.example."} {
		servetest.Await(r.T, "the address of "+name, func() bool {
			ctx, stop := context.WithTimeout(r.Context(), time.Second)
			defer stop()
			_, err := resolver.LookupNetIP(ctx, "ip4", name)
			return err == nil
		})
	}
	r.assertSlow(5e6, lab.TCP{}, site, client)
	r.assertFast(5e6, other, client)
}
