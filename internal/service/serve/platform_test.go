package serve

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// oneWorkload is a source with no events.
type oneWorkload struct {
	Platform
	workload Workload
}

func (*oneWorkload) Origin() loader.Origin { return loader.FromAnnotation }

func (o *oneWorkload) Workloads(context.Context) ([]Workload, error) {
	return []Workload{o.workload}, nil
}

func egressOf(t *testing.T, settings string) label.Limits {
	var limit policy.Limit
	for word := range strings.FieldsSeq(settings) {
		key, value, _ := strings.Cut(word, "=")
		require.NoError(t, limit.Set(key, value))
	}
	return label.Limits{policy.Egress: limit}
}

func TestAWorkloadThatIsRefusedIsStillHeldToItsCeiling(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	// Somebody else's qdisc leaves no way to shape, so a queue is refused on any kernel.
	root := netlink.QdiscAttrs{LinkIndex: n.Sender.Link().Attrs().Index, Handle: netlink.MakeHandle(7, 0), Parent: netlink.HANDLE_ROOT}
	require.NoError(t, n.Sender.Netlink.QdiscAdd(netlink.NewHtb(root)))
	target, err := policy.ParseTarget("eth0")
	require.NoError(t, err)
	var refusal error
	source := &oneWorkload{workload: Workload{Target: target, Name: target, IsNamed: func(other policy.Target) bool { return other == target }}}
	s := &service{journal: journal{log: slog.New(slog.DiscardHandler)}, Options: Options{
		Loader:   loader.New(loader.Options{StateDir: labtest.StateDir(t), DataDir: labtest.DataDir(t)}),
		Platform: source, Tried: func(change loader.Change) { refusal = change.Err },
	}}
	const refused = " flow-rate=1mbit flow-queue=1s"
	for _, c := range []struct{ ceiling, asked, want string }{
		{"rate=50mbit", "rate=40mbit" + refused, "rate=40mbit flow-rate=1mbit"},
		{"rate=50mbit", "rate=20mbit", "rate=20mbit"},
		{"rate=30mbit", "rate=30mbit" + refused, "rate=20mbit flow-rate=1mbit"},
		{"rate=10mbit", "rate=10mbit" + refused, "rate=10mbit flow-rate=1mbit"},
		{"rate=5mbit mode=shape", "rate=5mbit mode=shape", "rate=5mbit flow-rate=1mbit"},
	} {
		source.workload.Ceiling, source.workload.Limits = egressOf(t, c.ceiling), egressOf(t, c.asked)
		var held []loader.Status
		require.NoError(t, n.Sender.Do(func() (err error) {
			if err = s.applyPlatform(t.Context(), nil, keepEdits); err == nil {
				held, err = s.Loader.Status(t.Context())
			}
			return err
		}))
		require.Len(t, held, 1, c)
		assert.Equal(t, egressOf(t, c.want)[policy.Egress], held[0].Limit, c)
		assert.Equal(t, c.asked != c.want, refusal != nil, "%v: %v", c, refusal)
	}
}
