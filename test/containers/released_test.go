//go:build containers

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/test/released"
)

func (e *engine) testReleasedState(t *testing.T) {
	released.TakeOver(t, func(t *testing.T) released.Scene {
		web, host := e.run(t, "web", "bridge").ends("bridge")
		inner, err := web.Netlink.LinkByName("eth0")
		require.NoError(t, err)
		s := released.Scene{Nettb: e.nettb(t), Ends: []*lab.End{
			{Namespace: web.Namespace, Index: inner.Attrs().Index}, {Namespace: e.host, Index: inner.Attrs().ParentIndex},
		}}
		s.Before = released.Snapshot(t, s.Nettb.StateDir, s.Ends...)
		s.Paths = []released.Path{
			{From: web, To: host, Port: 7000, Limit: "container:web --egress", Rule: "load", RateFlag: "--rate"},
			{From: host, To: web, Port: 7000, Limit: "container:web --ingress", Rule: "load", RateFlag: "--rate"},
		}
		for _, path := range s.Paths {
			s.Nettb.Released().Must(strings.Fields(fmt.Sprintf("set %s --rate %dbit --burst %d", path.Limit, released.Rate, released.Burst))...)
			s.Nettb.Released().Must(strings.Fields("set " + path.Limit + " --rule load --proto udp --dport 7000")...)
		}
		s.Clear = func() { s.Nettb.Must("clear", "container:web") }
		return s
	})
}
