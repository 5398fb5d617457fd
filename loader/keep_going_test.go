package loader_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func TestKeepGoingLeavesOnlyTheFailingTargetAsItWas(t *testing.T) {
	t.Parallel()
	ns := labtest.Pair(t).Sender
	require.NoError(t, ns.Netlink.QdiscAdd(netlink.NewHtb(rootOf(ns, netlink.MakeHandle(1, 0)))))
	limits := loader.New(loader.Options{StateDir: labtest.StateDir(t)})
	file := loader.Source{Origin: loader.FromFile, File: "/nettb.yaml"}
	request := func(target policy.Target, direction policy.Direction, mode policy.Mode, rate string) loader.Request {
		limit := policy.Limit{Mode: mode}
		require.NoError(t, limit.Set("rate", rate))
		return loader.Request{Target: target, Direction: direction, Edit: loader.Replace(limit), Source: file}
	}
	apply := func(requests ...loader.Request) (changes []loader.Change, listed []loader.Status) {
		require.NoError(t, ns.Do(func() (err error) {
			if changes, err = limits.Apply(t.Context(), requests, loader.ApplyOptions{KeepGoing: true, Prune: &file}); err == nil {
				listed, err = limits.Status(t.Context())
			}
			return err
		}))
		return changes, listed
	}
	eth0, web := policy.Target{Interface: "eth0"}, policy.Target{Kind: policy.Container, Owner: "web"}
	_, before := apply(request(eth0, policy.Egress, policy.Police, "1mbit"))

	changes, after := apply(request(web, policy.Egress, policy.Police, "2mbit"),
		request(eth0, policy.Egress, policy.Shape, "2mbit"), request(eth0, policy.Ingress, policy.Police, "2mbit"))
	require.Len(t, changes, 3)
	assert.ErrorContains(t, changes[0].Err, "no container engine")
	assert.ErrorContains(t, changes[1].Err, "cannot shape")
	assert.Equal(t, loader.Created, changes[2].Action)
	require.Len(t, after, 2)
	assert.Equal(t, loader.Enforced, after[1].State)
	assert.Equal(t, before[0].Limit, after[0].Limit)
}
