package part_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// withLimit hands work the only limit of a state folder, as the parts see it.
func withLimit(t *testing.T, nettb *labtest.Runner, work func(*part.Limit)) {
	store := record.NewStore(state.Dir(nettb.StateDir))
	store.DataDir = nettb.DataDir // with its pins gone, usage would go to the machine's own folder
	require.NoError(t, nettb.Namespace.Do(func() error {
		return enforce.Write(t.Context(), store, nil, func(s *enforce.Session) error {
			records, err := store.All()
			require.Len(t, records, 1)
			work(&part.Limit{
				Record: records[0], Pins: store.PinsOf(records[0].ID), Locator: s.Locator, IsWriter: true, IsTaken: func(record.Claim) bool { return false },
			})
			return err
		})
	}))
}

// faultsOf asks each part alone.
func faultsOf(t *testing.T, nettb *labtest.Runner) (faults []string) {
	withLimit(t, nettb, func(l *part.Limit) {
		for _, p := range part.List() {
			var found part.Findings
			if require.NoError(t, p.Examine(l, l.Current, &found)); found.Fault != "" {
				faults = append(faults, found.Fault)
			}
		}
	})
	return faults
}

func TestEachPartFindsItsOwnDamageAndNoOther(t *testing.T) {
	remove := func(pattern string) func(*labtest.Runner) error {
		return func(nettb *labtest.Runner) error {
			paths, err := filepath.Glob(state.Dir(nettb.StateDir).Pins(pattern))
			if err != nil || len(paths) != 1 {
				return os.ErrNotExist
			}
			return os.RemoveAll(paths[0])
		}
	}
	shell := func(line string) func(*labtest.Runner) error {
		return func(nettb *labtest.Runner) error {
			_, err := nettb.Namespace.Output(exec.Command("sh", "-c", line))
			return err
		}
	}
	for name, c := range map[string]struct {
		settings string
		damage   func(*labtest.Runner) error
		fault    string
	}{
		"queue":   {"--rate 10mbit", shell("tc qdisc del dev eth0 root"), "dropped instead of delayed"},
		"limiter": {"--rate 10mbit --mode police", remove("if-*/main-*"), "pins of its maps"},
		"usage":   {"--quota 1GB/day", remove("usage"), "usage"},
		"detour":  {"--ingress --rate 10mbit", shell("ip link del $(ip -o link | grep -o 'nettb-[^@]*' | head -1)"), "is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettb := labtest.Nettb(t, labtest.Pair(t, labtest.Silent).Sender.Namespace)
			nettb.Must(strings.Fields("set eth0 " + c.settings)...)
			assert.Empty(t, faultsOf(t, nettb))
			require.NoError(t, c.damage(nettb))
			faults := faultsOf(t, nettb)
			require.Len(t, faults, 1)
			assert.Contains(t, faults[0], c.fault)
		})
	}
}

func TestThePartsReleaseAllWithNoRecord(t *testing.T) {
	for _, settings := range []string{"--rule a --from in0 --rate 10mbit", "--ingress --rate 10mbit"} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			n := labtest.Routed(t, labtest.Silent)
			nettb := labtest.Nettb(t, n.RouterOut.Namespace)
			snapshot := func() []labtest.Traces {
				return []labtest.Traces{labtest.Snapshot(t, n.RouterOut, nettb.StateDir), labtest.Snapshot(t, n.RouterIn, nettb.StateDir)}
			}
			before := snapshot()
			nettb.Must(strings.Fields("set out0 " + settings)...)
			require.NotEqual(t, before, snapshot())
			withLimit(t, nettb, func(l *part.Limit) {
				require.NoError(t, l.Locator.Store.Delete(l.ID))
				l.Current = nil
				require.NoError(t, l.DetachAllBut(nil))
				for _, p := range slices.Backward(part.List()) {
					require.NoError(t, p.Release(l, nil))
				}
				require.NoError(t, l.UnpinAllBut(nil))
			})
			after := snapshot()
			for i := range after {
				// Without the record, nothing says that a clsact qdisc was nettb's.
				after[i].Qdiscs = slices.DeleteFunc(after[i].Qdiscs, func(qdisc string) bool { return strings.HasPrefix(qdisc, "clsact") })
			}
			assert.Equal(t, before, after)
		})
	}
}
