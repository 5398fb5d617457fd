package replay

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// blocks writes pcapng field by field, so that a test can hold what gopacket cannot write.
type blocks struct{ order binary.ByteOrder }

var little, big = blocks{binary.LittleEndian}, blocks{binary.BigEndian}

func pad(data []byte) []byte { return slices.Concat(data, make([]byte, aligned(len(data))-len(data))) }

func encode[T uint16 | uint32 | int64](b blocks, values ...T) []byte {
	data, _ := binary.Append(nil, b.order, values) // fails only for a type with no fixed size
	return data
}

func (b blocks) block(kind uint32, fields ...[]byte) []byte {
	body := pad(slices.Concat(fields...))
	length := uint32(len(body) + blockStart + blockEnd)
	return slices.Concat(encode(b, kind, length), body, encode(b, length))
}

func (b blocks) option(code uint16, value ...byte) []byte {
	return pad(append(encode(b, code, uint16(len(value))), value...))
}

func (b blocks) section(major, minor uint16) []byte {
	return b.block(sectionBlock, encode[uint32](b, byteOrderMagic), encode(b, major, minor), encode[int64](b, -1))
}

// start is a section with one raw IP interface.
func (b blocks) start(options ...[]byte) []byte {
	return append(b.section(1, 0), b.rawInterface(options...)...)
}

func (b blocks) rawInterface(options ...[]byte) []byte {
	return b.block(interfaceBlock, encode(b, uint16(layers.LinkTypeRaw), 0, 0, 0), slices.Concat(options...))
}

// packet has 100 bytes.
func (b blocks) packet(index uint32, ticks uint64, options ...[]byte) []byte {
	return b.block(packetBlock, encode(b, index, uint32(ticks>>32), uint32(ticks), uint32(len(udp4)), 100), udp4, slices.Concat(options...))
}

// readAll returns a file's records, without their data, and what ended it if that was not its end.
func readAll(file []byte) (records []record, err error) {
	source, err := openCapture(bytes.NewReader(file))
	for err == nil {
		var next record
		if next, err = source.next(); err == nil {
			next.data = nil
			records = append(records, next)
		}
	}
	if err == io.EOF { //nolint:errorlint // a wrapped one would not be a clean end
		err = nil
	}
	return records, err
}

func TestPcapngTimes(t *testing.T) {
	for _, b := range []blocks{little, big} {
		unit := func(resolution byte) []byte { return b.option(resolutionOption, resolution) }
		for name, c := range map[string]struct {
			options []byte
			ticks   uint64
			want    time.Duration
		}{
			"microseconds by default": {nil, 1_500_001, 1_500_001 * time.Microsecond},
			"seconds":                 {unit(0), 7, 7 * time.Second},
			"picoseconds":             {unit(12), 3_000_000_007_000, 3*time.Second + 7},
			"2^-10":                   {unit(0x80 | 10), 1024 + 1000, 1_976_562_500},
			"2^-32":                   {unit(0x80 | 32), 5<<32 + 1<<32/10, 5100 * time.Millisecond},
			"2^-63":                   {unit(0x80 | 63), 3 << 62, 1500 * time.Millisecond},
			"an offset":               {b.option(offsetOption, encode[int64](b, -2)...), 5e6, 3 * time.Second},
			"behind another option":   {append(b.option(2, []byte("wlan0")...), unit(3)...), 20, 20 * time.Millisecond},
		} {
			records, err := readAll(append(b.start(c.options), b.packet(0, c.ticks)...))
			require.NoError(t, err, name)
			require.Len(t, records, 1, name)
			assert.Equal(t, c.want, records[0].at.Sub(time.Unix(0, 0)), name)
		}
	}
}

func TestPcapngBlocks(t *testing.T) {
	old := big.block(oldPacketBlock, encode[uint16](big, 1, 9), encode(big, 0, 3, uint32(len(udp4)), 100), udp4)
	records, err := readAll(slices.Concat(
		little.section(1, 2), little.rawInterface(), little.block(0xbad, make([]byte, 2*longestBlock)), little.packet(0, 1e6),
		big.start(big.option(resolutionOption, 3)), big.packet(0, 2000), big.rawInterface(big.option(resolutionOption, 0)), old))
	require.NoError(t, err)
	require.Len(t, records, 3)
	for i, r := range records {
		assert.Equal(t, record{at: time.Unix(int64(i+1), 0), link: layers.LinkTypeRaw, device: i / 2, length: 100}, r)
	}
}

func TestFrameCheckSequenceIsNotCharged(t *testing.T) {
	classic := pcap(t, asRaw.record(0, udp4, 100))
	classic[pcapLinkAt+3] = 0x24 // two words
	for name, file := range map[string][]byte{
		"pcap":                classic,
		"interface, in bits":  append(little.start(little.option(checksumOption, 32)), little.packet(0, 0)...),
		"interface, in bytes": append(little.start(little.option(checksumOption, 4)), little.packet(0, 0)...),
		"packet":              append(big.start(big.option(checksumOption, 16)), big.packet(0, 0, big.option(flagsOption, 0, 0, 0, 4<<5))...),
	} {
		records, err := readAll(file)
		require.NoError(t, err, name)
		assert.Equal(t, 96, records[0].length, name)
	}
}

func TestDamagedPcapngEndsEarly(t *testing.T) {
	changed := func(at int, value byte) []byte {
		block := little.packet(0, 0)
		block[(at+len(block))%len(block)] = value
		return block
	}
	for want, damage := range map[string][]byte{
		"interface 1, which is not described": little.packet(1, 0),
		"a block claims 61 bytes":             changed(4, 61),
		"a block claims 8 bytes":              changed(4, 8),
		"a block claims 16777276 bytes":       changed(7, 1),
		"claims to hold 200":                  changed(20, 200),
		"claims a packet of 16777316":         changed(27, 1),
		"two lengths":                         changed(-1, 1),
		"unit of time is too small":           little.rawInterface(little.option(resolutionOption, 20)),
		"more than 65536 interfaces":          bytes.Repeat(little.rawInterface(), mostInterfaces),
	} {
		records, err := readAll(slices.Concat(little.start(), little.packet(0, 0), damage))
		assert.Len(t, records, 1, want)
		assert.ErrorContains(t, err, want)
		assert.False(t, isFatal(err), want)
	}
}

func TestRefusalNamesTheCause(t *testing.T) {
	for want, file := range map[string][]byte{
		"simple packet blocks, which record no times": append(little.start(), little.block(simplePacketBlock, encode[uint32](little, 28), udp4)...),
		"pcapng version 2.0":                          little.section(2, 0),
		"`zstd -dc FILE | nettb replay - ...`":        {0x28, 0xb5, 0x2f, 0xfd, 0x24},
		"`xz -dc FILE | nettb replay - ...`":          {0xfd, 0x37, 0x7a, 0x58, 0x5a, 0, 0},
		"`tcpdump -r FILE -w - | nettb replay - ...`": {0x34, 0xcd, 0xb2, 0xa1, 2, 0, 4, 0},
		"has link type 239 (NFLOG);":                  pcap(t, record{at: captureStart, link: 239}),
		"has link type 60000;":                        pcap(t, record{at: captureStart, link: 60000}),
	} {
		_, err := readAll(file)
		assert.ErrorAs(t, err, new(FormatError), want)
		assert.ErrorContains(t, err, want)
	}
}

func TestPacketOfAnUnknownLinkTypeIsSkipped(t *testing.T) {
	records := slices.Insert(asEthernet.everyTenthOfASecond(3), 0, record{at: captureStart.Add(-time.Hour), link: layers.LinkTypeLinuxUSB})
	report, packets := run(t, optionsOf(t, policer), pcapng(t, records...))
	require.Len(t, packets, 3)
	assert.Equal(t, 2, packets[0].Number)
	assert.Equal(t, 200*time.Millisecond, report.Duration)
	assertWarns(t, report, "skipped 1 packet of link type 220 (USB_LINUX_MMAPPED)")
}

func TestPcapngTellsOfBothDirections(t *testing.T) {
	going := func(way direction) []byte { return big.packet(0, 0, big.option(flagsOption, 0, 0, 0, byte(way))) }
	report, _ := run(t, optionsOf(t, policer), slices.Concat(big.start(), going(1), going(2)))
	assertWarns(t, report, "both sent and received")
}

func TestOriginalLengthBelowTheCapturedOneIsRaised(t *testing.T) {
	short := little.block(packetBlock, encode(little, 0, 0, 0, uint32(len(udp4)), 2), udp4)
	records, err := readAll(slices.Concat(little.start(), short, little.packet(0, 1)))
	require.NoError(t, err)
	require.Len(t, records, 2)
	assert.Equal(t, len(udp4), records[0].length)
}

func TestCaptureOfSeveralInterfacesGetsAWarning(t *testing.T) {
	cooked := asCooked2.everyTenthOfASecond(2)
	report, _ := run(t, optionsOf(t, policer), pcap(t, cooked...))
	assertWarns(t, report)

	cooked[1].data[cooked2IndexAt+3] = 7
	for _, file := range [][]byte{pcap(t, cooked...), slices.Concat(big.start(), big.rawInterface(), big.packet(0, 0), big.packet(1, 0))} {
		report, _ = run(t, optionsOf(t, policer), file)
		assertWarns(t, report, "of several interfaces")
	}
}
