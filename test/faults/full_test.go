package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// onSmallFolder runs a test with the state on a small tmpfs: once where fill uses up its blocks,
// and once where it uses up its inodes.
func onSmallFolder(t *testing.T, test func(r *rig, fill func())) {
	t.Parallel()
	for name, fileSize := range map[string]int{"no blocks": 1 << 20, "no inodes": 0} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			dir := r.nettb.StateDir
			require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k,nr_inodes=32"))
			t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
			files := 0
			test(r, func() {
				var err error
				for ; err == nil; files++ {
					err = os.WriteFile(filepath.Join(dir, fmt.Sprint("filler-", files)), make([]byte, fileSize), 0o600)
				}
				require.ErrorIs(t, err, unix.ENOSPC)
			})
		})
	}
}

func TestDoctorFindsTheStateFolderFull(t *testing.T) {
	onSmallFolder(t, func(r *rig, fill func()) {
		type check struct{ Name, Result, Detail string }
		fill()
		result := r.run("doctor --json")
		assert.Equal(r.t, 1, result.Code)
		assert.Contains(r.t, labtest.Decode[struct{ Checks []check }](r.t, result).Checks, check{
			"state", "failed", "the file system of " + r.nettb.StateDir + " is full, so no limit can be set or changed; free some space there",
		})
	})
}

func TestLiftingALimitNeedsNoFreeSpace(t *testing.T) {
	onSmallFolder(t, func(r *rig, fill func()) {
		r.nettb = r.nettb.In(r.Receiver.Namespace)
		clean := r.traces()
		r.must("set eth0 --rate 1mbit")
		r.nettb.CNI("ADD", "web", r.Sender, `"egressRate": 1000000`)

		fill()
		assert.Contains(r.t, r.run("set eth0 --rate 2mbit").Stderr, "no space left")
		assert.Equal(r.t, force(1e6), r.status()[0].Rate)
		r.must("clear eth0")
		fill()
		r.nettb.CNI("DEL", "web", r.Sender)
		assert.Equal(r.t, clean, r.traces())
	})
}
