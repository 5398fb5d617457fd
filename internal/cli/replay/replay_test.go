package replay

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	policer = "mode: police, rate: 2pps, burst: 10p"
	spacer  = "mode: leaky, rate: 1pps, queue: 100p"
)

func optionsOf(t *testing.T, limit string) Options {
	labtest.NeedRoot(t)
	file, err := config.Parse("limit", []byte("{version: 1, limits: [{target: eth0, "+limit+"}]}"))
	require.NoError(t, err)
	resolved, err := file.Entries[0].Limit.Resolve(policy.Queueing{Qdisc: policy.FQ})
	require.NoError(t, err)
	return Options{Resolved: resolved, MaxFlows: 1024, MTU: 1500}
}

// run also checks that what is told of each packet adds up to the kernel's own counters.
func run(t *testing.T, options Options, file []byte) (report Report, packets []Packet) {
	t.Helper()
	var offered maps.Count
	options.Each = func(p Packet) error {
		packets, offered = append(packets, p), offered.Plus(p.Wire)
		return nil
	}
	report, err := Run(t.Context(), bytes.NewReader(file), options)
	require.NoError(t, err)
	require.Equal(t, report.Passed.Plus(report.Dropped), offered)
	return report, packets
}

func assertWarns(t *testing.T, report Report, phrases ...string) {
	t.Helper()
	require.Len(t, report.Warnings, len(phrases))
	for i, phrase := range phrases {
		assert.Contains(t, report.Warnings[i], phrase)
	}
}

func compressed(t *testing.T, file []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(file)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

func TestEveryFormatGivesTheSameVerdicts(t *testing.T) {
	records := asEthernet.everyTenthOfASecond(20)
	for name, file := range map[string][]byte{
		"pcap": pcap(t, records...), "nanoseconds": pcapNanos(t, records...), "pcapng": pcapng(t, records...),
		"gzip": compressed(t, pcapng(t, records...)), "two sections": append(pcapng(t, records[:7]...), pcapng(t, records[7:]...)...),
		"cooked": pcap(t, asCooked.everyTenthOfASecond(20)...), "cooked 2": pcap(t, asCooked2.everyTenthOfASecond(20)...),
	} {
		report, packets := run(t, optionsOf(t, policer), file)
		assert.Equal(t, maps.Count{Packets: 13, Bytes: 1300}, report.Passed, name)
		assert.False(t, packets[15].Dropped, name)
		assert.Equal(t, 1900*time.Millisecond, report.Duration, name)
		assertWarns(t, report)
	}
}

func TestNanosecondsCount(t *testing.T) {
	_, packets := run(t, optionsOf(t, spacer), pcapNanos(t, asEthernet.record(0, udp4, 100), asEthernet.record(7, udp4, 100)))
	assert.Equal(t, time.Second-7, packets[1].Delay)
}

func TestPacketsAreChargedAsOnTheirDevice(t *testing.T) {
	var records []record
	var want []maps.Count
	for _, c := range []struct {
		wrapping
		header uint64
	}{{asEthernet, 14}, {asVLAN, 14}, {asRaw, 0}, {asCooked, 14}, {asCookedTun, 0}, {asCooked2, 14}, {asCooked2Tun, 0}} {
		records = append(records, c.record(0, udp4, 1500), c.record(0, tcp4, 52+45*1448), c.record(0, tcp6, 1501))
		want = append(want, maps.Count{Packets: 1, Bytes: c.header + 1500}, maps.Count{Packets: 45, Bytes: 45 * (c.header + 1500)},
			maps.Count{Packets: 2, Bytes: 2*c.header + 1501 + 72})
	}
	report, packets := run(t, optionsOf(t, "rules: [{name: udp, proto: udp, rate: 1pps, burst: 4p}], mode: police"), pcapng(t, records...))
	for i, p := range packets {
		assert.Equal(t, want[i], p.Wire, "packet %d", i)
	}
	assert.Len(t, report.Flows, 3)
	assert.Equal(t, [2]uint64{4, 3}, [2]uint64{report.Rules[0].Passed.Packets, report.Rules[0].Dropped.Packets}, "one bucket for all link types")
	assertWarns(t, report, "both sent and received", "of several interfaces", "14 offloaded packets above the MTU of 1500")
}

func TestJumboFrames(t *testing.T) {
	options := optionsOf(t, policer)
	options.MTU = 9000
	report, _ := run(t, options, pcap(t, asEthernet.record(0, tcp4, 9000)))
	assert.Equal(t, maps.Count{Packets: 1, Bytes: 9014}, report.Passed)
	assertWarns(t, report)
}

func TestOnlyChosenAddressesAreReplayed(t *testing.T) {
	file := pcap(t, asVLAN.record(0, udp4, 100), asVLAN.record(time.Second, tcp4, 100), asVLAN.record(2*time.Second, tcp6, 100))
	options, prefixes := optionsOf(t, policer), []netip.Prefix{netip.MustParsePrefix("192.0.2.2/32"), netip.MustParsePrefix("2001:db8::/127")}
	options.OnlySrc = prefixes
	_, packets := run(t, options, file)
	assert.Equal(t, []Packet{{Number: 2, Wire: packets[0].Wire}, {Number: 3, At: time.Second, Wire: packets[0].Wire}}, packets)
	options.OnlyDst = prefixes
	report, _ := run(t, options, file)
	assertWarns(t, report, "skips all of the capture's 3 packets")
}

func TestTimeNeverGoesBack(t *testing.T) {
	at := func(times ...time.Duration) (records []record) {
		for _, when := range times {
			records = append(records, asEthernet.record(when, udp4, 100))
		}
		return records
	}
	report, packets := run(t, optionsOf(t, spacer), pcap(t, at(0, -time.Millisecond, time.Second/2, time.Second/2-time.Millisecond)...))
	assert.Equal(t, []time.Duration{time.Second, 2500 * time.Millisecond}, []time.Duration{packets[1].Delay, packets[3].Delay})
	assertWarns(t, report)

	const year = 365 * 24 * time.Hour
	report, packets = run(t, optionsOf(t, spacer), pcap(t, at(-55*year, 0, -time.Minute)...))
	assert.Equal(t, []time.Duration{0, time.Second}, []time.Duration{packets[1].Delay, packets[2].Delay})
	assertWarns(t, report, "out of order by up to 1m0s")
}

func TestBrokenFileGivesTheResultSoFar(t *testing.T) {
	records := asEthernet.everyTenthOfASecond(3)
	whole, wholeNg := pcap(t, records...), pcapng(t, records...)
	damaged := slices.Concat(pcap(t, records[:2]...), bytes.Repeat([]byte{0x7f}, 200))
	for file, want := range map[string]string{
		string(whole[:len(whole)-1]):      "cut off after 2 packets",
		string(whole[:len(whole)-100]):    "cut off after 2 packets",
		string(whole[:len(whole)-110]):    "cut off after 2 packets",
		string(wholeNg[:len(wholeNg)-50]): "cut off after 2 packets",
		string(damaged):                   "is damaged",
	} {
		report, packets := run(t, optionsOf(t, policer), []byte(file))
		assert.Len(t, packets, 2)
		assertWarns(t, report, want)
	}
	report, _ := run(t, optionsOf(t, policer), whole[:24])
	assertWarns(t, report, "holds no packets")
}

func TestInterruptGivesTheResultSoFar(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	options := optionsOf(t, policer)
	options.Each = func(Packet) error { cancel(); return nil }
	report, err := Run(ctx, bytes.NewReader(pcap(t, asEthernet.everyTenthOfASecond(3)...)), options)
	require.NoError(t, err)
	assertWarns(t, report, "stopped after 1 packet")
}

func TestOtherFilesAreRefused(t *testing.T) {
	wireless := record{at: captureStart, link: layers.LinkTypeIEEE802_11, data: udp4, length: 100}
	for file, want := range map[string]string{
		"":                             "is not a pcap or pcapng capture",
		"version: 1\nlimits: []\n\n\n": "is not a pcap or pcapng capture",
		string(pcap(t, wireless)[:24]): "has link type 105 (IEEE802_11)",
		string(pcapng(t, wireless)):    "has link type 105 (IEEE802_11)",
	} {
		_, err := Run(t.Context(), strings.NewReader(file), optionsOf(t, policer))
		assert.ErrorAs(t, err, new(FormatError))
		assert.ErrorContains(t, err, want)
	}
}

func TestWhatACaptureLacksIsNamed(t *testing.T) {
	options := optionsOf(t, "observe: true, rules: [{name: m, mark: 1, exempt: true}, {name: c, cgroup: /a, exempt: true}, "+
		"{name: f, from: lan0, exempt: true}], "+policer)
	records := append(asEthernet.everyTenthOfASecond(20), asEthernet.record(1900*time.Millisecond, udp4[:22], 100))
	report, _ := run(t, options, pcap(t, records...))
	assert.EqualValues(t, 8, report.Dropped.Packets, "as if enforced, and with no rule matched")
	assertWarns(t, report, "rule m needs a mark", "rule c needs a cgroup", "rule f needs to know where", "cuts into the headers of 1 packet")
}

func TestTotalsOutliveTheFlowTable(t *testing.T) {
	options, records := optionsOf(t, "rules: [{name: r, proto: udp}]"), []record{}
	for port := range 4 * 1024 {
		records = append(records, asRaw.record(0, ipHeaders(unix.IPPROTO_UDP, fmt.Sprintf("10.0.0.%d:%d", port>>16, uint16(port)), "10.1.0.1:9"), 100))
	}
	report, _ := run(t, options, pcap(t, records...))
	assert.EqualValues(t, len(records), report.Rules[0].Passed.Packets)
	assert.Less(t, len(report.Flows), len(records))
	assertWarns(t, report, "raise --max-flows")
}

func TestOutputKeepsNoPacket(t *testing.T) {
	for _, printer := range []Printer{NewJSONPrinter(io.Discard, true), NewTextPrinter(io.Discard, true, 0)} {
		var timeline Timeline
		heapAfter := func(from, to int) int64 {
			for n := from; n < to; n++ {
				packet := Packet{Number: n, At: time.Duration(n) * time.Second}
				if timeline.Add(packet); printer.Packet(packet) != nil {
					t.Fatal("cannot print")
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			runtime.KeepAlive([]any{printer, &timeline})
			return int64(memory.HeapAlloc)
		}
		before := heapAfter(0, 1000)
		assert.Less(t, heapAfter(1000, 100_000)-before, int64(100_000), "a byte for each packet")
	}
}
