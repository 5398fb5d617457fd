package replay

import (
	"bytes"
	"flag"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var update = flag.Bool("update", false, "write the captures in testdata anew")

var captureStart = time.Date(2025, time.March, 1, 12, 0, 0, 0, time.UTC)

// ipHeaders are those of a UDP packet, or of a TCP packet with 12 bytes of options.
func ipHeaders(proto byte, source, destination string) []byte {
	src, dst := netip.MustParseAddrPort(source), netip.MustParseAddrPort(destination)
	ip := []byte{0x45, 8: 64, 9: proto, 11: 0}
	if src.Addr().Is6() {
		ip = []byte{0x60, 6: proto, 7: 64}
	}
	transport := []byte{byte(src.Port() >> 8), byte(src.Port()), byte(dst.Port() >> 8), byte(dst.Port()), 12: 8 << 4, 31: 0}
	if proto == unix.IPPROTO_UDP {
		transport = transport[:udpHeader]
	}
	return slices.Concat(ip, src.Addr().AsSlice(), dst.Addr().AsSlice(), transport)
}

var (
	udp4 = ipHeaders(unix.IPPROTO_UDP, "192.0.2.1:4000", "192.0.2.2:5000")
	tcp4 = ipHeaders(unix.IPPROTO_TCP, "192.0.2.2:4000", "192.0.2.1:5000")
	tcp6 = ipHeaders(unix.IPPROTO_TCP, "[2001:db8::1]:4000", "[2001:db8::2]:5000")
)

// A wrapping is how one kind of capture records an IP packet.
type wrapping struct {
	link   layers.LinkType
	header []byte
	typeAt int // of the EtherType in the header, if any
}

var (
	asEthernet   = wrapping{layers.LinkTypeEthernet, []byte{2, 5: 2, 6: 2, 11: 1, 13: 0}, 12}
	asVLAN       = wrapping{layers.LinkTypeEthernet, []byte{12: 0x81, 15: 7, 17: 0}, 16}
	asRaw        = wrapping{link: layers.LinkTypeRaw}
	asCooked     = wrapping{layers.LinkTypeLinuxSLL, []byte{1: unix.PACKET_OUTGOING, 3: unix.ARPHRD_ETHER, 15: 0}, 14}
	asCookedTun  = wrapping{layers.LinkTypeLinuxSLL, []byte{2: 0xff, 3: 0xfe, 15: 0}, 14}
	asCooked2    = wrapping{layers.LinkTypeLinuxSLL2, []byte{9: unix.ARPHRD_ETHER, 10: unix.PACKET_OUTGOING, 19: 0}, 0}
	asCooked2Tun = wrapping{layers.LinkTypeLinuxSLL2, []byte{8: 0xff, 9: 0xfe, 19: 0}, 0}
)

// record captures just the headers of an IP packet of this length.
func (w wrapping) record(at time.Duration, ip []byte, length int) record {
	data := slices.Concat(w.header, ip)
	if w.header != nil {
		copy(data[w.typeAt:], map[byte][]byte{4: {0x08, 0x00}, 6: {0x86, 0xdd}}[ip[0]>>4])
	}
	return record{at: captureStart.Add(at), link: w.link, data: data, length: len(w.header) + length}
}

func (w wrapping) everyTenthOfASecond(count int) (records []record) {
	packet := append(slices.Clone(udp4), make([]byte, 86-len(udp4))...)
	packet[3], packet[10], packet[11], packet[25] = 86, 0xf6, 0x93, 66 // its lengths and checksum
	for i := range count {
		records = append(records, w.record(time.Duration(i)*time.Second/10, packet, len(packet)))
	}
	return records
}

func (w wrapping) atMilliseconds(times ...int) []record {
	records := w.everyTenthOfASecond(len(times))
	for i, at := range times {
		records[i].at = captureStart.Add(time.Duration(at) * time.Millisecond)
	}
	return records
}

func (r record) info() gopacket.CaptureInfo {
	return gopacket.CaptureInfo{Timestamp: r.at, CaptureLength: len(r.data), Length: r.length}
}

func writePcap(tb testing.TB, newWriter func(*bytes.Buffer) *pcapgo.Writer, records []record) []byte {
	var file bytes.Buffer
	writer := newWriter(&file)
	require.NoError(tb, writer.WriteFileHeader(65535, records[0].link))
	for _, r := range records {
		require.NoError(tb, writer.WritePacket(r.info(), r.data))
	}
	return file.Bytes()
}

func pcap(tb testing.TB, records ...record) []byte {
	return writePcap(tb, func(b *bytes.Buffer) *pcapgo.Writer { return pcapgo.NewWriter(b) }, records)
}

func pcapNanos(tb testing.TB, records ...record) []byte {
	return writePcap(tb, func(b *bytes.Buffer) *pcapgo.Writer { return pcapgo.NewWriterNanos(b) }, records)
}

// pcapng has an interface for each link type.
func pcapng(tb testing.TB, records ...record) []byte {
	var file bytes.Buffer
	links := []layers.LinkType{records[0].link}
	writer, err := pcapgo.NewNgWriterInterface(&file, pcapgo.NgInterface{LinkType: links[0]}, pcapgo.NgWriterOptions{})
	require.NoError(tb, err)
	for _, r := range records {
		if !slices.Contains(links, r.link) {
			links = append(links, r.link)
			_, err = writer.AddInterface(pcapgo.NgInterface{LinkType: r.link})
			require.NoError(tb, err)
		}
		info := r.info()
		info.InterfaceIndex = slices.Index(links, r.link)
		require.NoError(tb, writer.WritePacket(info, r.data))
	}
	require.NoError(tb, writer.Flush())
	return file.Bytes()
}

func TestExampleCapturesAreCurrent(t *testing.T) {
	for name, want := range map[string][]byte{
		"twenty-packets.pcap":  pcap(t, asEthernet.everyTenthOfASecond(20)...),
		"eleven-packets.pcap":  pcap(t, asEthernet.atMilliseconds(0, 600, 700, 800, 900, 1100, 1200, 1300, 1400, 1500, 1950)...),
		"eight-packets.pcapng": pcapng(t, asEthernet.everyTenthOfASecond(8)...),
	} {
		path := "../../../testdata/captures/" + name
		if *update {
			require.NoError(t, os.WriteFile(path, want, 0o644))
		}
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, want, got, "run this test with -update")
	}
}
