package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// A quota for both directions stands in two limits, and a kill may come between their changes.
func TestKillTheRemovalOfAQuotaForBoth(t *testing.T) {
	for name, otherDirection := range map[string]string{"from a follower": "", "from a limit": " --ingress-rate 10mbit"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.must("set eth0 --mode police --rate 10mbit" + otherDirection)
			want, limits := r.must("export").Stdout, len(r.status())
			remove := r.command("set eth0 --egress --quota none")
			killAfter := func(step int) int {
				r.must("set eth0 --egress --quota 1GB/day --quota-both")
				steps, err := labtest.KillAfter(r.nettb.Namespace, remove(), step)
				require.NoError(t, err)
				return steps
			}
			// Every fourth step is enough, as a direction's change takes more.
			for _, step := range stepsToKill(killAfter(0) / 4) {
				killAfter(4*step + 1)
				r.complete(remove())
				require.Equal(t, want, r.must("export").Stdout, "step %d", 4*step+1)
				require.Len(t, r.status(), limits, "step %d", 4*step+1)
			}
		})
	}
}
