package faults

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestALimitFollowsARenamedInterface(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	r.must("set eth0" + oldFlags)
	device, handle := r.Sender.Link(), r.Sender.Netlink
	require.NoError(t, handle.LinkSetDown(device))
	require.NoError(t, handle.LinkSetName(device, "wan0"))
	r.requireOnly("wan0", "enforced", "")
	assert.Equal(t, 1, r.run("status eth0").Code)

	r.must("set wan0" + newFlags)
	require.NoError(t, handle.LinkSetUp(device))
	require.NoError(t, r.Sender.AddNeighbour(r.Receiver.IPv4))
	r.await("the link is up", func() bool {
		link, err := handle.LinkByName("wan0")
		return err == nil && link.Attrs().OperState == netlink.OperUp
	})
	r.requireEnforced("wan0", newLimit)
	r.must("clear wan0")
	assert.Equal(t, clean, r.traces())
}

func TestAMovedInterface(t *testing.T) {
	r := newRig(t)
	r.must("set eth0" + oldFlags)
	elsewhere := labtest.Namespace(t)
	require.NoError(t, r.Sender.Netlink.LinkSetNsFd(r.Sender.Link(), elsewhere.FD()))
	r.requireOnly("eth0", "broken", "moved to another namespace")

	r.must("clear eth0")
	moved, err := elsewhere.Netlink.LinkByName("eth0")
	require.NoError(t, err)
	left := labtest.Snapshot(t, &lab.End{Namespace: elsewhere, Index: moved.Attrs().Index}, r.nettb.StateDir)
	assert.Equal(t, labtest.Traces{QueueLength: moved.Attrs().TxQLen}, left)
}

func TestADeletedAndRecreatedInterface(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	r.must("set eth0" + oldFlags)
	require.NoError(t, r.Sender.Netlink.LinkDel(r.Sender.Link()))
	r.requireOnly("eth0", "broken", "deleted")

	var err error
	r.Sender, r.Receiver, err = lab.Connect(r.Sender.Namespace, "eth0", r.Receiver.Namespace, "eth0", 1, lab.Options{Silent: true})
	require.NoError(t, err)
	assert.Equal(t, noLimit, r.inForce())
	r.requireOnly("eth0", "broken", "deleted")

	r.must("set eth0")
	r.requireEnforced("eth0", oldLimit)
	r.must("clear eth0")
	assert.Equal(t, clean, r.traces())
}

// resident starts a process that gives a namespace a name. It returns the target for eth0 there.
func (r *rig) resident(ns *lab.Namespace) (target string, end func()) {
	cmd := r.command("apply --check -f -")() // which waits for its input
	input, err := cmd.StdinPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, ns.Start(cmd))
	end = func() { _, _ = input.Close(), cmd.Wait() }
	r.t.Cleanup(end)
	return fmt.Sprintf("pid:%d/eth0", cmd.Process.Pid), end
}

func TestADeletedNamespace(t *testing.T) {
	r := newRig(t)
	clean, doomed := r.traces(), labtest.Pair(t, labtest.Silent)
	target, endResident := r.resident(doomed.Sender.Namespace)
	r.nettb.In(doomed.Sender.Namespace).Must("set", "eth0", "--rate", "1mbit")
	r.must("status " + target)

	endResident()
	doomed.Close()
	r.requireOnly("eth0", "broken", "namespace is gone")
	assert.NotContains(t, r.run("status eth0").Stdout, "broken", "this namespace's eth0 has no limit")
	r.await("a command that writes has swept it", func() bool {
		r.must("clear lo")
		return len(r.status()) == 0
	})
	assert.Equal(t, clean, r.traces())
}

// Only this test's descriptor holds the receiver's namespace, so nothing leads there from the sender's.
func TestANamespaceOutOfReach(t *testing.T) {
	r := newRig(t)
	inside := r.nettb.In(r.Receiver.Namespace)
	inside.Must("set", "eth0", "--rate", "1mbit")
	r.must("clear eth0")
	inside.Must("status", "eth0")
	assert.Contains(t, r.must("clear --all").Stderr, "out of reach")
}
