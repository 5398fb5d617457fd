//go:build tools

package tools

import (
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// isoBytes is the size of the file that recipes download and upload.
const isoBytes = 1_000_000

// pagesWithRecipes are the docs whose every `sh` and `yaml` block is followed.
var pagesWithRecipes = []string{
	"README.md",
	"docs/lines.md",
	"docs/nesting.md",
	"docs/quotas.md",
	"docs/recipes.md",
	"docs/sharing.md",
}

// TestRecipes runs the commands of the docs as they are written. Those for containers run in test/containers.
func TestRecipes(t *testing.T) {
	t.Parallel()
	unchecked := maps.Clone(promises)
	for _, page := range pagesWithRecipes {
		for _, recipe := range labtest.Recipes(t, "../../"+page) {
			delete(unchecked, recipe.Title)
			if recipe.Steps = slices.DeleteFunc(recipe.Steps, labtest.Step.NeedsEngine); len(recipe.Steps) == 0 {
				continue
			}
			t.Run(filepath.Base(page)+" "+recipe.Title, func(t *testing.T) {
				t.Parallel()
				r := newReader(t)
				for _, step := range recipe.Steps {
					r.follow(step)
				}
				r.ratesHold()
				if promise := promises[recipe.Title]; promise != nil {
					promise(r)
				}
			})
		}
	}
	assert.Empty(t, unchecked, "these recipes have been renamed")
}

// TestGettingStarted follows the first page from top to bottom on one machine, as its sections build on each other.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	after := map[string]func(){
		"See that it worked": func() {
			require.Len(t, r.limits(), 2)
			r.pingsStayQuick()
		},
		"Keep it": func() {
			r.nettb.Must("clear", "--all")
			r.nettb.Must("apply", "-f", filepath.Join(r.dir, "nettb.yaml"))
			assert.Len(t, r.limits(), 2, "the saved file brings both limits back")
		},
		"Undo it": func() { assert.Empty(t, r.limits()) },
	}
	for _, section := range labtest.Recipes(t, "../../docs/getting-started.md") {
		for _, step := range section.Steps {
			r.follow(step)
		}
		if check := after[section.Title]; check != nil {
			check()
			delete(after, section.Title)
		}
	}
	assert.Empty(t, after, "these sections have been renamed")
}

// reader is someone who follows a recipe on a machine with the interfaces that the docs name.
type reader struct {
	*testing.T
	nettb *labtest.Runner
	ends  map[string]*lab.End
	dir   string
	// slice stands in for backup.slice.
	slice string
	// took is the time of each `nettb run`.
	took []time.Duration
}

func newReader(t *testing.T) *reader {
	host := labtest.Namespace(t)
	r := &reader{T: t, nettb: labtest.Nettb(t, host), ends: map[string]*lab.End{}, dir: t.TempDir()}
	for i, name := range []string{"eth0", "lan0", "wan0", "wg0", "tap-acme1", "tap-acme2"} {
		near, far, err := lab.Connect(host, name, labtest.Namespace(t), "eth0", byte(i+1), lab.Options{})
		require.NoError(t, err)
		require.NoError(t, far.RouteViaPeer())
		r.ends[name] = near
	}
	require.NoError(t, r.ends["eth0"].RouteViaPeer())
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "big.iso"), make([]byte, isoBytes), 0o600))
	r.nettb.Env = []string{"http_proxy=" + r.serveTheWeb(), "no_proxy=", "NO_PROXY=", "SUDO_UID="}

	root, err := cgroup.Root()
	require.NoError(t, err)
	r.slice, err = os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.Remove(r.slice)) })
	return r
}

// serveTheWeb starts a proxy beyond eth0 that answers every request itself, and returns its URL.
func (r *reader) serveTheWeb() string {
	var listener net.Listener
	far := r.ends["eth0"].Peer
	require.NoError(r, far.Do(func() (err error) {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(far.IPv4, 0).String())
		return err
	}))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, _ = io.Copy(io.Discard, request.Body); request.Method == http.MethodGet {
			_, _ = w.Write(make([]byte, isoBytes))
		}
	})}
	go server.Serve(listener) //nolint:errcheck // ends with Close
	r.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func (r *reader) follow(step labtest.Step) {
	libreQoS, err := filepath.Abs("testdata/libreqos")
	require.NoError(r, err)
	local := strings.NewReplacer("backup.slice", filepath.Base(r.slice), "/etc/nettb/", r.dir+"/", "/opt/libreqos/src", libreQoS)
	if step.Line == "nettb save" {
		step.Line += " -f /etc/nettb/nettb.yaml"
	}
	step.Line, step.Input = local.Replace(step.Line), local.Replace(step.Input)
	if strings.HasPrefix(step.Line, "nettb top") {
		step.Line += " --count 1 --interval 100ms"
	}
	start := time.Now()
	r.nettb.Follow(step, r.dir)
	if strings.HasPrefix(step.Line, "nettb run") {
		r.took = append(r.took, time.Since(start))
	}
}

type listedLimit struct {
	Target, Direction, State, Reason string
	Rate                             float64 `json:"rate_bits_per_second"`
	Burst                            float64 `json:"burst_bytes"`
	FlowRate                         float64 `json:"flow_rate_bits_per_second"`
	FlowBurst                        float64 `json:"flow_burst_bytes"`
	Until                            int64   `json:"until_unix_ms"`
}

func (r *reader) limits() []listedLimit {
	return labtest.JSON[struct{ Targets []listedLimit }](r.nettb, "status").Targets
}

// send starts a transfer through a limit, from or to a port of the machine.
func (r *reader) send(ctx context.Context, limit listedLimit, port uint16) *lab.Meter {
	from, tcp := r.ends[limit.Target], lab.TCP{SourcePort: port}
	if limit.Direction == "ingress" {
		from, tcp = from.Peer, lab.TCP{Port: port}
	}
	flow, err := tcp.Start(ctx, from, from.Peer)
	require.NoError(r, err)
	return flow.Meter
}

// assertShare sends two flows, which together must get a rate and no more.
func (r *reader) assertShare(limit listedLimit, rate, burst float64) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	start := time.Now()
	first, second := r.send(ctx, limit, 0), r.send(ctx, limit, 0)
	labtest.AwaitFloor(r, rate, first, second)
	assert.LessOrEqual(r, float64(first.Total()+second.Total()), rate/8*time.Since(start).Seconds()+burst+128<<10, limit)
}

func (r *reader) ratesHold() {
	for _, limit := range r.limits() {
		assert.Contains(r, []string{"enforced", "pending", "counting"}, limit.State, limit)
		assert.Zero(r, limit.Until, "a recipe ends with limits that stay")
		// A burst of gigabytes would pass at the speed of the machine.
		if limit.Rate > 0 && limit.Burst < 1e9 && r.ends[limit.Target] != nil {
			r.assertShare(limit, limit.Rate, limit.Burst)
		}
	}
}
