// Package devices tests limits on every kind of interface that the kernel can make.
package devices

import (
	"context"
	"errors"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestMain(m *testing.M) {
	// A tunnel's module would put a spare device into the namespaces of every later test in the guest.
	if labtest.Emulated() {
		if err := os.WriteFile("/proc/sys/net/core/fb_tunnels_only_for_init_net", []byte("2"), 0); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

// A site is a machine that runs nettb, and the two ends of the traffic that crosses its interfaces.
type site struct {
	t     *testing.T
	nettb *labtest.Runner
	// host is the machine's interface towards remote. Its egress carries what local sends.
	host, local, remote *lab.End
}

// newSite has the machine itself as the local end. Its eth0 is 10.0.1.1, and the remote one 10.0.1.2.
func newSite(t *testing.T) *site {
	network := labtest.Pair(t, labtest.Silent)
	return &site{t, labtest.Nettb(t, network.Sender.Namespace), network.Sender, network.Sender, network.Receiver}
}

// newRouter has the local end behind its in0 (10.0.1.2), and the remote one behind out0 (10.0.2.1).
func newRouter(t *testing.T) *site {
	network := labtest.Routed(t)
	return &site{t, labtest.Nettb(t, network.RouterOut.Namespace), network.RouterOut, network.Sender, network.Receiver}
}

// notInThisKernel matches what ip and nft say of a feature that the kernel was built without.
var notInThisKernel = regexp.MustCompile(`Unknown device type|Requested type not found|Could not process rule: No such file`)

// run gives a program its commands inside a namespace.
func (s *site) run(ns *lab.Namespace, commands string, program ...string) {
	s.t.Helper()
	cmd := exec.Command(program[0], program[1:]...)
	cmd.Stdin = strings.NewReader(commands)
	_, err := ns.Output(cmd)
	if err != nil && notInThisKernel.MatchString(err.Error()) {
		s.t.Skip("not in this kernel: ", notInThisKernel.FindString(err.Error()))
	}
	require.NoError(s.t, err)
}

// ip runs commands of ip that are separated by semicolons.
func (s *site) ip(ns *lab.Namespace, commands string) {
	s.t.Helper()
	s.run(ns, strings.ReplaceAll(commands, ";", "\n")+"\n", "ip", "-batch", "-")
}

// mirror runs the same commands at both ends. ME is 1 on the machine and 2 at the remote end, and
// YOU is the other number.
func (s *site) mirror(commands string) {
	s.t.Helper()
	s.ip(s.host.Namespace, strings.NewReplacer("ME", "1", "YOU", "2").Replace(commands))
	s.ip(s.remote.Namespace, strings.NewReplacer("ME", "2", "YOU", "1").Replace(commands))
}

// useInner makes the traffic go between 10.9.0.1 and 10.9.0.2.
func (s *site) useInner() {
	s.local = &lab.End{Namespace: s.local.Namespace, IPv4: netip.MustParseAddr("10.9.0.1")}
	s.remote = &lab.End{Namespace: s.remote.Namespace, IPv4: netip.MustParseAddr("10.9.0.2")}
}

// stack makes a device named dev0 at both ends, and the traffic go through it.
func (s *site) stack(commands string) {
	s.t.Helper()
	for _, end := range []*lab.End{s.host, s.remote} {
		// Or eth0 would use dev0's address in ARP, and take its traffic.
		require.NoError(s.t, errors.Join(end.Sysctl("net/ipv4/conf/eth0/arp_ignore", "1"), end.Sysctl("net/ipv4/conf/eth0/arp_announce", "2")))
	}
	s.mirror("link set eth0 arp on;" + commands + ";addr add 10.9.0.ME/24 dev dev0;link set dev0 up")
	s.useInner()
}

// ends returns the sender and the receiver of the traffic that goes one way through the machine.
func (s *site) ends(direction string) (from, to *lab.End) {
	if direction == ingress {
		return s.remote, s.local
	}
	return s.local, s.remote
}

// stream sends datagrams one way until stop is called.
func (s *site) stream(direction string, udp lab.UDP) (sink *lab.Sink, stop func()) {
	from, to := s.ends(direction)
	sink = labtest.Sink(s.t, to)
	ctx, cancel := context.WithCancel(s.t.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		if _, err := udp.Send(ctx, from, sink.Addr); !errors.Is(err, context.Canceled) {
			assert.NoError(s.t, err)
		}
	})
	stop = func() { cancel(); sender.Wait() }
	s.t.Cleanup(stop)
	return sink, stop
}

const egress, ingress = "egress", "ingress"

type count struct{ Packets, Bytes uint64 }

type flow struct {
	Target, Direction, Proto string
	Src, Dst                 netip.Addr
	Sport, Dport             uint16
	Passed, Dropped, Delayed count
}

func (s *site) flows() []flow {
	return labtest.JSON[struct{ Flows []flow }](s.nettb, "flows", "--all", "--interval", "10ms").Flows
}

type status struct {
	Target, Direction, State, Reason, Mode string
	Notes                                  []string
}

func (s *site) statuses() []status {
	return labtest.Decode[struct{ Targets []status }](s.t, s.nettb.Run("status", "--json")).Targets
}

func (s *site) onlyStatus() status {
	statuses := s.statuses()
	require.Len(s.t, statuses, 1)
	return statuses[0]
}
