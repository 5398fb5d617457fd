package queue_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The program switches between Prepare and Finish, so until Finish either policy may be in force.
func TestHTBIsNeverFasterThanThePolicyInForce(t *testing.T) {
	end := labtest.Pair(t).Sender
	device := labtest.Device(t, end)
	rootMbit := func() uint64 {
		classes, err := end.Netlink.ClassList(device.Link, 0)
		require.NoError(t, err)
		for _, class := range classes {
			if htb, ok := class.(*netlink.HtbClass); ok && htb.Parent == netlink.HANDLE_ROOT {
				return htb.Rate * 8 / 1e6
			}
		}
		return 0
	}
	for _, change := range []struct{ to, meanwhile uint64 }{{10, 10}, {50, 10}, {20, 20}} {
		var limit policy.Limit
		limit.Shared.Rate = policy.Rate{PerSecond: change.to * 1e6}
		resolved, err := limit.Resolve(policy.Queueing{Qdisc: policy.HTB})
		require.NoError(t, err)
		next := queue.For(maps.Config{Resolved: resolved})

		_, err = next.Prepare(device)
		require.NoError(t, err)
		assert.Equal(t, change.meanwhile, rootMbit(), "on the way to %d Mbit/s", change.to)

		_, err = next.Finish(device)
		require.NoError(t, err)
		assert.Equal(t, change.to, rootMbit())
		report, err := next.Inspect(device)
		require.NoError(t, err)
		assert.Empty(t, report.Fault)
	}
}
