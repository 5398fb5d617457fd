package replay

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzCapture(f *testing.F) {
	for _, w := range []wrapping{asEthernet, asVLAN, asRaw, asCooked, asCookedTun, asCooked2} {
		records := []record{w.record(0, udp4, 100), w.record(1, tcp4, 65000), w.record(2, tcp6, 3000)}
		f.Add(pcap(f, records...))
		f.Add(pcapng(f, records...))
	}
	for _, c := range carriers {
		f.Add(pcap(f, c.records()...))
	}
	f.Add(append(big.start(big.option(resolutionOption, 0x80|32)), big.packet(0, 1, big.option(flagsOption, 0, 0, 0, 0x81))...))
	f.Fuzz(func(t *testing.T, file []byte) {
		source, err := openCapture(bytes.NewReader(file))
		for err == nil {
			var next record
			if next, err = source.next(); err == nil {
				checkRecord(t, next)
			}
		}
	})
}

// checkRecord holds a frame to what the kernel program accepts, and its segments to the MTU.
func checkRecord(t *testing.T, r record) {
	const mtu = 576
	f, isKnown := unwrap(r, nil)
	if !isKnown {
		return
	}
	require.LessOrEqual(t, len(f.data), f.length)
	require.LessOrEqual(t, f.length, max(r.length, ethernetHeader))
	h := parseHeaders(f)
	size, segments, wireBytes := h.segment(f.length, mtu)
	require.Equal(t, size > 0, segments > 1)
	require.GreaterOrEqual(t, wireBytes, f.length)
	if segments > 1 {
		require.LessOrEqual(t, size, mtu)
		require.LessOrEqual(t, wireBytes, segments*(h.ipAt+mtu))
	}
}
