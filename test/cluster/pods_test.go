//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const (
	mbit = 1e6
	// promise is how soon an annotation takes effect.
	promise = 2 * time.Second

	egress, ingress = "kubernetes.io/egress-bandwidth=", "kubernetes.io/ingress-bandwidth="
)

// pod is a running pod. The test sends its traffic from inside its network namespace.
type pod struct {
	*lab.End
	node            *node
	namespace, name string
}

func (n *node) addNamespace(t *testing.T, name string, annotations ...string) {
	n.sh(t, `kubectl create namespace "$1"; if (($# > 1)); then kubectl annotate namespace "$@"; fi`, append([]string{name}, annotations...)...)
}

// run starts the pod NAMESPACE/NAME. It lasts as long as the cluster.
func (n *node) run(t *testing.T, fullName string, annotations ...string) *pod {
	t.Helper()
	p := &pod{node: n}
	p.namespace, p.name, _ = strings.Cut(fullName, "/")
	n.awaitOutput(t, "kubectl get serviceaccounts -n "+p.namespace, "default")
	args := []string{"-n", p.namespace, p.name, "--overrides", `{"spec":{"nodeName":"` + n.name() + `"}}`}
	for _, annotation := range annotations {
		args = append(args, "--annotations", annotation)
	}
	address := n.sh(t, `
		kubectl run "$@" --image localhost/tenant --image-pull-policy Never >&2
		kubectl wait -n "$2" "pod/$3" --for condition=Ready --timeout 90s >&2
		kubectl get -n "$2" "pod/$3" -o 'jsonpath={.status.podIP}'`, args...)
	p.End = n.endWith(t, netip.MustParseAddr(address))
	return p
}

func (n *node) endWith(t *testing.T, address netip.Addr) *lab.End {
	end := n.findEnd(t, address)
	require.NotNil(t, end, "no network namespace has %s", address)
	return end
}

func (n *node) findEnd(t *testing.T, address netip.Addr) *lab.End {
	paths, _ := filepath.Glob(n.path("/run/netns/*"))
	for _, path := range paths {
		ns, err := lab.OpenNamespace(path)
		if err != nil {
			continue // another pod is starting
		}
		addresses, _ := ns.Netlink.AddrList(nil, netlink.FAMILY_V4)
		for _, found := range addresses {
			if found.IP.String() == address.String() {
				t.Cleanup(ns.Close)
				return &lab.End{Namespace: ns, Name: "eth0", Index: found.LinkIndex, IPv4: address}
			}
		}
		ns.Close()
	}
	return nil
}

func (p *pod) target() string { return "pod:" + p.namespace + "/" + p.name }

// annotate returns the time at which the API server had the change.
func (p *pod) annotate(t *testing.T, changes ...string) time.Time {
	t.Helper()
	p.node.sh(t, `kubectl annotate --overwrite pod -n "$@"`, append([]string{p.namespace, p.name}, changes...)...)
	return time.Now()
}

func (p *pod) awaitEvent(t *testing.T, reason, text string) {
	t.Helper()
	p.node.awaitOutput(t, fmt.Sprintf("kubectl get events -n %s --field-selector type=Warning,involvedObject.name=%s,reason=%s", p.namespace, p.name, reason), text)
}

// transfer is one TCP connection, which must stay unbroken until it is stopped or the test ends.
type transfer struct {
	*lab.TCPFlow
	began time.Time
	stop  func()
}

func startTransfer(t *testing.T, from, to *lab.End, meter *lab.Meter) transfer {
	t.Helper()
	// A sender with megabytes in flight when a limit comes would spend seconds on its losses.
	require.NoError(t, from.Sysctl("net/ipv4/tcp_wmem", "4096 16384 262144"))
	ctx, cancel := context.WithCancel(t.Context())
	began := time.Now()
	flow, err := lab.TCP{Meter: meter}.Start(ctx, from, to)
	stop := func() {
		if cancel(); flow != nil {
			assert.NoError(t, flow.Wait(), "the connection has broken")
		}
	}
	t.Cleanup(stop)
	require.NoError(t, err)
	return transfer{flow, began, stop}
}

func (p *pod) upload(t *testing.T) transfer   { return startTransfer(t, p.End, p.node.outside, nil) }
func (p *pod) download(t *testing.T) transfer { return startTransfer(t, p.node.outside, p.End, nil) }

// most is what a rate lets arrive in a time, with its burst, and with room for a reader that was held up.
func most(rate float64, d time.Duration) int64 { return int64(rate/8*(d.Seconds()+0.5)) + 128<<10 }

// assertHeld checks that from a time on, the transfer both reaches a rate and keeps to it.
func (f transfer) assertHeld(t *testing.T, rate float64, from time.Time) {
	t.Helper()
	time.Sleep(time.Until(from))
	labtest.AwaitFloor(t, rate, f.Meter)
	time.Sleep(time.Until(from.Add(time.Second)))
	now := time.Now()
	assert.LessOrEqual(t, f.Bytes(from, now), most(rate, now.Sub(from)), "more got through than %g Mbit/s allows", rate/mbit)
}

// assertLifted checks that within the promised time of a change, more has arrived than the old rate allows.
func (f transfer) assertLifted(t *testing.T, old float64, changed time.Time) {
	t.Helper()
	end := changed.Add(promise)
	for f.Bytes(changed, end) <= most(old, promise) && time.Now().Before(end) {
		time.Sleep(20 * time.Millisecond)
	}
	assert.Greater(t, f.Bytes(changed, end), most(old, promise), "it is still held to %g Mbit/s; each 100 ms: %.2g",
		old/mbit, f.Rates(changed.Add(-time.Second), end, 100*time.Millisecond))
}

// assertKeepsTo checks a new transfer from its first packet, and stops it.
func (f transfer) assertKeepsTo(t *testing.T, rate float64) {
	t.Helper()
	f.assertHeld(t, rate, f.began)
	f.stop()
}
