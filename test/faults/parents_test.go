package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestKillAGroupsFirstSet(t *testing.T) {
	const set = "set group:g --rate 1pps --burst 5p"
	r := newRig(t)
	r.must("set eth0 --group g --mode police")
	steps, err := labtest.KillAfter(r.nettb.Namespace, r.command(set)(), 0)
	require.NoError(t, err)
	for _, step := range stepsToKill(steps) {
		r.must("clear group:g")
		require.Equal(t, probePackets, r.admitted(), "after step %d", step+1)
		_, err := labtest.KillAfter(r.nettb.Namespace, r.command(set)(), step+1)
		require.NoError(t, err)
		if limits := r.status(); limits[0].State == "enforced" {
			require.Less(t, r.admitted(), probePackets, "after step %d", step+1)
		}
		r.must(set)
		require.Less(t, r.admitted(), probePackets, "after step %d", step+1)
	}
}

func TestGroupsAndSitesAreMendedWhenTheirPinsAreGone(t *testing.T) {
	r := newRig(t)
	config := r.save("nettb.yaml", "version: 1\nlimits: [{target: 'group:g', rate: 1pps, burst: 5p}, {target: eth0, mode: police, group: g, subscribers: "+
		r.save("subscribers.csv", "name,addresses,site\na,10.0.1.2,east")+", sites: "+r.save("sites.csv", "name,parent,down,up\neast,,1gbit,")+"}]")
	r.must("apply -f " + config)
	require.NoError(t, os.RemoveAll(filepath.Join(r.nettb.StateDir, "bpf", "parents")))
	for _, limit := range r.status() {
		assert.Equal(t, "broken", limit.State, limit.Target)
	}
	r.must("apply -f " + config)
	assert.Contains(t, r.must("status").Stdout, "east")
	assert.Less(t, r.admitted(), probePackets)
}
