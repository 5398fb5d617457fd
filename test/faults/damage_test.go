package faults

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// detachByHand does what `bpftool link detach` or `tc filter del` would.
func (r *rig) detachByHand() error {
	if !labtest.HasTCX(r.t) {
		return r.Sender.Netlink.FilterDel(&netlink.GenericFilter{
			FilterAttrs: netlink.FilterAttrs{LinkIndex: r.Sender.Index, Parent: netlink.HANDLE_MIN_EGRESS, Priority: 1}, FilterType: "bpf",
		})
	}
	pinned, err := link.LoadPinnedLink(r.only("bpf/if-*/at-*/link"), nil)
	if err != nil {
		return err
	}
	return errors.Join(pinned.Detach(), pinned.Close())
}

func TestSetRepairsWhatWasRemovedByHand(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	r.must("set eth0" + oldFlags)
	whole := r.traces()
	for name, damage := range map[string]func() error{
		"the program": r.detachByHand,
		"a map's pin": func() error { return os.Remove(r.only("bpf/if-*/main-*/flows*")) },
		"all pins":    func() error { return os.RemoveAll(r.only("bpf/if-*")) },
		"the bpffs":   func() error { return unix.Unmount(filepath.Join(r.nettb.StateDir, "bpf"), unix.MNT_DETACH) },
	} {
		t.Log("removing", name)
		require.NoError(t, damage())
		r.requireOnly("eth0", "broken", "set or apply it again")
		r.must("set eth0")
		r.requireEnforced("eth0", oldLimit)
		r.await("the kernel has let go of the old link", func() bool { return assert.ObjectsAreEqual(whole, r.traces()) })
	}
	r.must("clear eth0")
	assert.Equal(t, clean, r.traces())
}

func TestClearWorksOnDamagedState(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	record := func() string { return r.only("limits/*.json") }
	for _, c := range []struct {
		reason, clear string
		damage        func() error
	}{
		{"record is damaged", "clear --all", func() error { return os.Truncate(record(), 100) }},
		{"record is damaged", "clear eth0 --egress", func() error { return os.WriteFile(record(), []byte(`{"layout":1,"current":{"main":{}}}`), 0) }},
		{"record is missing", "clear --all", func() error { return os.Remove(record()) }},
		{"set or apply it again", "clear --all", func() error { return os.RemoveAll(r.only("bpf/if-*")) }},
	} {
		t.Log(c.reason, c.clear)
		r.must("set eth0" + oldFlags)
		require.NoError(t, c.damage())
		assert.Equal(t, "egress", r.requireOnly("eth0", "broken", c.reason).Direction)
		r.must(c.clear)
		r.await("nothing is left", func() bool { return assert.ObjectsAreEqual(clean, r.traces()) })
		assert.Equal(t, noLimit, r.inForce())
	}
}

// As under `ip netns exec`, where a bpffs that nettb mounted would vanish with it.
func TestAPrivateMountNamespace(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	setInPrivate := func() labtest.Result {
		cmd := r.command("set eth0" + oldFlags)()
		cmd.SysProcAttr = &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
		return r.nettb.Exec(cmd)
	}
	refused := setInPrivate()
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "would vanish")
	assert.Equal(t, clean, r.traces())

	require.NoError(t, unix.Mount("bpf", r.only("bpf"), "bpf", 0, "mode=700"))
	assert.Zero(t, setInPrivate().Code)
	r.requireEnforced("eth0", oldLimit)
}
