//go:build containers

package containers

import (
	"context"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// addUplink gives the host an interface up0 with masquerading, and returns its far end. That has no
// route to the containers, so it sees only the host's address.
func (e *engine) addUplink(t *testing.T) *lab.End {
	uplink, internet, err := lab.Connect(e.host, "up0", labtest.Namespace(t), "eth0", 30, lab.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.host.Netlink.LinkDel(uplink.Link())) })
	_, err = e.host.Output(exec.Command("nft",
		`table ip uplink { chain out { type nat hook postrouting priority srcnat; oifname "up0" masquerade; }; }`))
	require.NoError(t, err)
	return internet
}

func (e *engine) testSharesBehindMasquerading(t *testing.T) {
	const rate = 40e6
	internet, nettb := e.addUplink(t), e.nettb(t)
	light, heavy := e.run(t, "light", "bridge"), e.run(t, "heavy", "bridge")
	servetest.Serve(t, nettb, "--docker")
	nettb.Must("set", "up0", "--rate", "40mbit")
	nettb.Must("set", "up0", "--rule", "light", "--from", "container:light", "--weight", "1")
	nettb.Must("set", "up0", "--rule", "heavy", "--from", "container:heavy", "--weight", "3")

	// The light one opens more connections, so it would get two thirds if the rules missed them.
	assertDivided := func() {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		start, meters := time.Now(), []*lab.Meter{lab.NewMeter(), lab.NewMeter()}
		for i, sender := range []*tenant{light, heavy} {
			inside, _ := sender.ends("bridge")
			defer inside.Close()
			_, err := lab.TCP{Meter: meters[i], Congestion: "cubic"}.StartMany(ctx, inside, internet, 8-4*i)
			require.NoError(t, err)
		}
		labtest.AwaitFloor(t, rate, meters...)
		// The median forgives a moment in which a sender stalls, and the other rightly takes its part.
		parts := make([]float64, 7)
		for i := range parts {
			from := time.Now()
			time.Sleep(400 * time.Millisecond)
			got, other := meters[0].Rate(from, time.Now()), meters[1].Rate(from, time.Now())
			parts[i] = got / max(got+other, 1)
		}
		t.Logf("the light container's parts: %.3f", parts)
		slices.Sort(parts)
		assert.InDelta(t, 0.25, parts[len(parts)/2], 0.12)
		assert.Less(t, float64(meters[0].Total()+meters[1].Total()), rate/8*(time.Since(start).Seconds()+0.25))
	}
	assertDivided()

	heavy.restart()
	servetest.AwaitLimits(t, nettb, "up0 egress set enforced 40mbit")
	assertDivided()
}
