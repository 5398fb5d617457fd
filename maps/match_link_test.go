package maps_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/maps"
)

func withDSCP(key maps.FlowKey, dscp byte) []byte {
	frame := ecnCapable(key)
	if header := frame[ethernetHeader:]; key.Src.Is4() {
		header[1] |= dscp << 2
	} else {
		header[0], header[1] = header[0]|dscp>>2, header[1]|dscp<<6
	}
	return frame
}

// One flow's packets may differ in DSCP or MAC address, so the flow must not remember a wrong rule.
func TestDSCPAndMACsMatchEachPacket(t *testing.T) {
	const rules = `rules: [{name: ef, dscp: [ef, 63], rate: 1tbit}, {name: from, src-mac: "02:00:00:00:00:07", rate: 1tbit},
		{name: to, dst-mac: "02:00:00:00:00:07", dscp: le, rate: 1tbit}]`
	withByte := func(frame []byte, at int) []byte { return slices.Replace(frame, at, at+1, 7) }
	for _, options := range [][]option{nil, {withLeases}} {
		r := newRig(t, "mode: police, rate: 1tbit, "+rules, options...)
		for _, key := range []maps.FlowKey{udp4, tcp6} {
			for i, c := range []struct {
				frame []byte
				rule  string
			}{
				{withDSCP(key, 46), "ef"}, {withDSCP(key, 45), ""}, {withDSCP(key, 63), "ef"}, {withDSCP(key, 47), ""},
				{withByte(frameOf(key), 11), "from"}, {withByte(frameOf(key), 6), ""},
				{withByte(withDSCP(key, 1), 5), "to"}, {withByte(frameOf(key), 5), ""}, {withDSCP(key, 1), ""},
			} {
				want := map[string]uint64{}
				for _, name := range []string{"ef", "from", "to"} {
					want[name] = r.rule(name).Passed.Packets
				}
				for range 3 {
					r.offer(c.frame, 100)
					want[c.rule]++
				}
				delete(want, "")
				for name, packets := range want {
					assert.Equal(t, packets, r.rule(name).Passed.Packets, "%s, case %d, rule %s", key.Src, i, name)
				}
			}
		}
	}
}
