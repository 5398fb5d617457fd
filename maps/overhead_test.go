package maps_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// oneByteAMicrosecond holds each packet for as long as the one before it cost.
const oneByteAMicrosecond = "mode: leaky, rate: 8mbit, queue: 1s"

// costOf returns the bytes that a rig of oneByteAMicrosecond charges for the packet.
func (r *rig) costOf(packet maps.Packet) int {
	r.now += time.Second
	require.Zero(r.t, r.run(packet))
	return int(r.run(packet).Delay.Round(time.Microsecond).Microseconds())
}

func TestOverheadPricesEachSegment(t *testing.T) {
	const size = 1400
	for _, overhead := range []policy.Overhead{"pppoa-vcmux", "pppoe-ptm", "-20,mpu=64"} {
		r, line := newRig(t, fmt.Sprintf("%s, overhead: %q", oneByteAMicrosecond, overhead)), overhead.Line()
		for _, frame := range []struct {
			headers []byte
			link    int
		}{
			{frameOf(tcp4), ethernetHeader},
			{frameOf(udp6), ethernetHeader},
			{tagged(unix.ETH_P_8021Q, frameOf(tcp4)), ethernetHeader + 4},
		} {
			headers := len(frame.headers) - frame.link
			for payload := range 130 {
				packet := maps.Packet{Frame: frame.headers, Length: uint32(len(frame.headers) + payload)}
				require.Equal(t, line.Cost(headers+payload), r.costOf(packet), "%d bytes on %s", payload, overhead)
			}
			for _, payload := range []int{size + 1, 2 * size, 64000} {
				want := 0
				for left := payload; left > 0; left -= size {
					want += line.Cost(headers + min(left, size))
				}
				packet := maps.Packet{Frame: frame.headers, Length: uint32(len(frame.headers) + payload), SegmentSize: size}
				assert.Equal(t, want, r.costOf(packet), "%d offloaded bytes on %s", payload, overhead)
			}
		}
		before := r.total().Passed
		r.offer(frameOf(udp4), 1000)
		assert.Equal(t, before.Plus(countOf(1, 1000)), r.total().Passed, "counters go on counting frames")
	}
}

// Cake reports the least and the most that it has charged for a packet.
func TestOverheadAgreesWithCake(t *testing.T) {
	const small, large = 50, 1506
	type cake struct {
		Dev   string `json:"dev"`
		Least int    `json:"min_adj_size"`
		Most  int    `json:"max_adj_size"`
	}
	here, there := labtest.Namespace(t), labtest.Namespace(t)
	overheads := append(policy.OverheadNames(), "44,atm", "18,mpu=100", "-4,ptm", "ethernet,ether-vlan")
	var ends []*lab.End
	var script strings.Builder
	var want []cake
	for i, overhead := range overheads {
		name, words := fmt.Sprint("eth", i), strings.NewReplacer(",", " ", "=", " ").Replace(overhead)
		end, _, err := lab.Connect(here, name, there, name, byte(i), lab.Options{Silent: true})
		require.NoError(t, err)
		if words[0] < 'a' {
			words = "overhead " + words
		}
		fmt.Fprintf(&script, "qdisc add dev %s root cake %s\n", name, words)
		line := policy.Overhead(overhead).Line()
		ends, want = append(ends, end), append(want, cake{name, line.Cost(small - ethernetHeader), line.Cost(large - ethernetHeader)})
	}
	tc := exec.Command("tc", "-batch", "-")
	tc.Stdin = strings.NewReader(script.String())
	_, err := here.Output(tc)
	if err != nil && strings.Contains(err.Error(), "qdisc kind is unknown") {
		t.Skip("needs a kernel with cake")
	}
	require.NoError(t, err)

	for _, end := range ends {
		for _, size := range []int{small, large} {
			_, err := lab.UDP{Size: size, Count: 1}.Send(t.Context(), end, netip.AddrPortFrom(end.Peer.IPv4, 9))
			require.NoError(t, err)
		}
	}
	output, err := here.Output(exec.Command("tc", "-json", "-statistics", "qdisc", "show"))
	require.NoError(t, err)
	var got []cake
	require.NoError(t, json.Unmarshal(output, &got))
	assert.Subset(t, got, want)
}
