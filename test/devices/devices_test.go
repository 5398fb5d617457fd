package devices

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/coverage"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const (
	rate, burst  = 200_000, 3000 // bits a second, and bytes
	frame, bare  = 1000, frame - 14
	overload     = 4 * rate
	fewFlows     = 256 // an emulated kernel is slow to make and to read a large table
	patience     = 30 * time.Second
	pollInterval = 20 * time.Millisecond
)

func (s *site) set(device, direction string, more ...string) labtest.Result {
	line := fmt.Sprintf("set %s --%s --rate %dbit --burst %d --max-flows %d", device, direction, rate, burst, fewFlows)
	return s.nettb.Run(append(strings.Fields(line), more...)...)
}

// setBothWays limits dev0 as set does, with one process instead of two.
func (s *site) setBothWays() {
	settings := fmt.Sprintf("target: dev0, rate: %dbit, burst: %d, max-flows: %d", rate, burst, fewFlows)
	apply := s.nettb.Command("apply", "-f", "-")
	apply.Stdin = strings.NewReader(fmt.Sprintf("{version: 1, limits: [{%s}, {%[1]s, ingress: true}]}", settings))
	result := s.nettb.Exec(apply)
	require.Zero(s.t, result.Code, result.Stderr)
}

// allowance is the most that a limit lets through from a time on. HTB may send a packet ahead.
func allowance(since time.Time) int64 {
	return int64(burst + 2*frame + time.Since(since).Seconds()*rate/8*frame/bare)
}

// A trial is an overload in one direction.
type trial struct {
	device, direction string
	start             time.Time
	sink              *lab.Sink
	stop              func()
}

func (s *site) overload(device, direction string) trial {
	t := trial{device: device, direction: direction, start: time.Now()}
	t.sink, t.stop = s.stream(direction, lab.UDP{Size: frame, Rate: overload})
	return t
}

// requireLimited checks that each trial's traffic flows, is held to the rate, and is listed as its
// own flow with packets of this size.
func (s *site) requireLimited(size uint64, trials ...trial) {
	var meters []*lab.Meter
	for _, t := range trials {
		meters = append(meters, t.sink.Meter)
	}
	labtest.AwaitFloorOfEach(s.t, rate, meters...)
	for _, t := range trials {
		t.stop()
		assert.LessOrEqual(s.t, t.sink.Total(), allowance(t.start), t.direction)
	}
	flows := s.flows()
	for _, t := range trials {
		source := t.sink.Arrivals()[0].Source
		i := slices.IndexFunc(flows, func(f flow) bool {
			return f.Target == t.device && f.Direction == t.direction && f.Proto == "udp" &&
				f.Src == source.Addr() && f.Sport == source.Port() && f.Dst == t.sink.Addr.Addr() && f.Dport == t.sink.Addr.Port()
		})
		require.GreaterOrEqual(s.t, i, 0, "%s: no flow from %s in %v", t.direction, source, flows)
		assert.Equal(s.t, flows[i].Passed.Packets*size, flows[i].Passed.Bytes, "%s: packets of %d bytes", t.direction, size)
		assert.Positive(s.t, flows[i].Dropped.Packets+flows[i].Delayed.Packets, t.direction)
	}
}

// requireUnlimited shows that a note tells the truth.
func (s *site) requireUnlimited(device, direction string) {
	t := s.overload(device, direction)
	defer t.stop()
	require.Eventually(s.t, func() bool { return t.sink.Total() > allowance(t.start) }, patience, pollInterval)
}

// Each kind of device has one of three outcomes in each direction: its traffic is limited, or the
// limit is refused, or nettb says which traffic it misses. In the last two the advice must work.
func TestEveryKindOfDevice(t *testing.T) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s := map[bool]func(*testing.T) *site{false: newSite, true: newRouter}[k.isRouter](t)
			s.stopBridgeFirewall()
			k.build(s)
			outcomes := map[string]outcome{egress: k.egress, ingress: k.ingress}
			trials := []trial{{device: "dev0", direction: egress}, {device: "dev0", direction: ingress}}
			if k.egress == (outcome{}) && k.ingress == (outcome{}) {
				s.setBothWays()
			} else {
				for i, planned := range trials {
					trials[i].device = s.setAsAdvised(planned.direction, outcomes[planned.direction])
				}
			}
			for _, limit := range s.statuses() {
				assert.Equal(t, "enforced", limit.State, limit.Reason)
				if gap := outcomes[limit.Direction].gap; gap != "" && limit.Target == "dev0" {
					assert.Contains(t, strings.Join(limit.Notes, "\n"), gap)
				} else {
					assert.Empty(t, limit.Notes)
				}
			}
			for i, limited := range trials {
				trials[i] = s.overload(limited.device, limited.direction)
			}
			s.requireLimited(map[bool]uint64{false: frame, true: bare}[k.isBare], trials...)
			s.requireShapedIfItCanBe(k, trials[1])
		})
	}
}

// setAsAdvised sets a limit on dev0, and one where nettb then says to. It returns the device that holds the traffic.
func (s *site) setAsAdvised(direction string, want outcome) (device string) {
	result := s.set("dev0", direction)
	if want.refusal != "" {
		require.NotZero(s.t, result.Code, direction)
		require.Contains(s.t, result.Stderr, want.refusal)
	} else {
		require.Zero(s.t, result.Code, result.Stderr)
		require.Contains(s.t, result.Stderr, want.gap)
	}
	if want.instead == "" {
		return "dev0"
	} else if want.gap != "" {
		s.requireUnlimited("dev0", direction)
	}
	result = s.set(want.instead, direction)
	require.Zero(s.t, result.Code, result.Stderr)
	return want.instead
}

// A VRF sends the machine's own packets through its hook only while it has a qdisc.
func TestVRFLimitsItsOwnTrafficOnlyWithAQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.mirror("link set eth0 arp on") // joining a VRF makes eth0 forget its neighbours
	s.ip(s.host.Namespace, "link add dev0 type vrf table 7;link set dev0 up;link set eth0 master dev0;route add 10.0.1.0/24 dev dev0")
	assert.Contains(t, s.set("dev0", egress, "--mode", "police").Stderr, "dev0 is a VRF, and this traffic does not pass it")
	require.Zero(t, s.set("dev0", egress).Code)
	require.NoError(t, s.host.Sysctl("net/ipv4/ip_nonlocal_bind", "1"))
	s.requireLimited(frame, s.overload("dev0", egress))
}

func TestTunnelThatWasMovedInIsNoted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ip(s.host.Namespace, "link add outside type ipip remote 10.0.1.9;link set outside netns "+s.remote.Path())
	s.ip(s.remote.Namespace, "link add inside type ipip remote 10.0.1.9")
	finder, err := netdev.NewFinder()
	require.NoError(t, err)
	defer finder.Close()
	ns, err := finder.Open(s.remote.Path())
	require.NoError(t, err)
	gaps, err := coverage.Tunnels(ns)
	require.NoError(t, err)
	require.Len(t, gaps, 1)
	assert.Contains(t, gaps[0], "its tunnel outside leaves from another namespace")
}

// A tap is a rootless container's way out. Beside a veth it is a VPN's, whose traffic would count twice.
func TestATapIsAnUplinkOnlyWithNoLinkToTheHost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	openTuntap(s, s.remote.Namespace, netlink.TUNTAP_MODE_TAP, 0)
	var finder *netdev.Finder
	require.NoError(t, s.host.Do(func() (err error) {
		finder, err = netdev.NewFinder()
		return err
	}))
	defer finder.Close()
	container, err := finder.Open(s.remote.Path())
	require.NoError(t, err)
	for _, want := range []string{"eth0", "dev0"} {
		uplinks, err := finder.Uplinks(container)
		require.NoError(t, err)
		require.Len(t, uplinks, 1)
		assert.Equal(t, want, uplinks[0].Attrs().Name)
		require.NoError(t, s.remote.Netlink.LinkDel(uplinks[0].Link))
	}
}
