package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestStatusWithoutLimits(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	bare := nettb.Must()
	assert.Empty(t, bare.Stdout)
	assert.Contains(t, bare.Stderr, "no limits are set")
	for _, command := range []string{"status", "stats"} {
		assert.JSONEq(t, `{"targets": []}`, nettb.Must(command, "--json").Stdout)
		assertRefused(t, nettb.Run(command, "eth0"), 1, "eth0 has no limit")
	}
	entries, err := os.ReadDir(nettb.StateDir)
	require.NoError(t, err)
	assert.Empty(t, entries, "readers write nothing")
}

func TestStatusJSONHoldsWhatIsSetAndNoMore(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	file := configFile(t,
		`{target: eth0, ingress: true, mode: police, rate: 8mbit, flow-rate: 200pps, flow-burst: 0p, per: src/24, max-flows: 512, rules: [
		  {name: lan, src: [10.0.0.0/8, "fd00::/8"], exempt: true}, {name: web, proto: tcp, dport: 80-90, mark: 1, rate: 1kpps}]}`,
		"{target: wg0, optional: true, rate: 1mbit, peak: 2mbit, queue: 1s}")
	nettb.Must("apply", "-f", file)
	attach := map[bool]string{true: "tcx", false: "clsact"}[labtest.HasTCX(t)]
	assert.JSONEq(t, fmt.Sprintf(`{"targets": [
		{"target": "eth0", "direction": "ingress", "source": "file", "file": %[1]q, "attach": %[2]q, "state": "enforced",
		 "rate_bits_per_second": 8000000, "burst_bytes": 250000, "mode": "police",
		 "flow_rate_packets_per_second": 200, "flow_burst_packets": 0, "flow_mode": "police",
		 "per": "src/24", "max_flows": 512, "memory_bytes": %[4]d,
		 "notes": ["rule web: arriving packets have not met the firewall yet, so they lack its marks"], "rules": [
			{"name": "lan", "state": "enforced", "src": ["10.0.0.0/8", "fd00::/8"], "exempt": true},
			{"name": "web", "state": "enforced", "proto": ["tcp"], "dport": ["80-90"], "mark": "0x1",
			 "rate_packets_per_second": 1000, "burst_packets": 250, "mode": "police"}]},
		{"target": "wg0", "direction": "egress", "source": "file", "file": %[1]q, "optional": true, "state": "pending",
		 "reason": %[3]q, "rate_bits_per_second": 1000000, "peak_bits_per_second": 2000000, "queue_bytes": 125000,
		 "mode": "auto", "notes": [], "rules": []}]}`,
		file, attach, onlyStatus(t, nettb, "wg0").Reason, onlyStatus(t, nettb, "eth0").Memory), nettb.Must("status", "--json").Stdout)
	assert.Equal(t, nettb.Must("status"), nettb.Must(), "the bare command is status")
}

func TestStatusShowsTheMemoryOfAFlowTable(t *testing.T) {
	t.Parallel()
	const flows, bytesPerFlow = 65536, 386 // as docs/performance.md has it
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 1mbit --max-flows 65536")...)
	memory := onlyStatus(t, nettb, "eth0").Memory
	assert.Greater(t, memory, flows*bytesPerFlow)
	assert.Less(t, memory, flows*bytesPerFlow+150_000)
}

func TestStatusFailsForABrokenLimitUntilSetRepairsIt(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	nettb.Must(words("set eth0 --rate 1mbit")...)
	root := netlink.QdiscAttrs{LinkIndex: network.Sender.Index, Parent: netlink.HANDLE_ROOT}
	require.NoError(t, network.Sender.Netlink.QdiscDel(&netlink.GenericQdisc{QdiscAttrs: root, QdiscType: onlyStatus(t, nettb).Qdisc}))

	broken := nettb.Run("status")
	assert.Equal(t, 1, broken.Code)
	assert.Regexp(t, `eth0 egress: broken.*\n  Reason: .*qdisc`, broken.Stdout)
	assert.Equal(t, 1, nettb.Run("status", "--json").Code)
	assert.Contains(t, nettb.Must("stats").Stderr, "eth0 egress is broken")

	assert.Equal(t, "repair", labtest.JSON[changeReport](nettb, "set", "eth0").Changes[0].Action)
	nettb.Must("status")
}

func TestStatsShowEveryPacketOffered(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	sink := labtest.Sink(t, network.Receiver)
	send := func() {
		_, err := lab.UDP{Count: 100, SourcePort: 4000}.Send(t.Context(), network.Sender, sink.Addr)
		require.NoError(t, err)
	}
	nettb.Must(words("set eth0 --mode police --rule udp --proto udp --rate 1kbit --burst 10kB")...)
	send()
	stats := onlyStats(t, nettb)
	assert.Equal(t, count{100, 100_000}, count{stats.Passed.Packets + stats.Dropped.Packets, stats.Passed.Bytes + stats.Dropped.Bytes})
	assert.NotZero(t, stats.Dropped)
	assert.Equal(t, []ruleStats{{"udp", stats.counters}}, stats.Rules)
	assert.EqualValues(t, 1, stats.FlowTable.Used)
	assert.Regexp(t, fmt.Sprintf(`rule udp +%d \(.*\) +0 +%d \(`, stats.Passed.Packets, stats.Dropped.Packets), nettb.Must("stats").Stdout)

	nettb.Must("set", "eth0", "--observe")
	send()
	observed := onlyStats(t, nettb)
	assert.Equal(t, stats.Passed.Packets+100, observed.Passed.Packets)
	assert.NotZero(t, observed.WouldDrop)
	assert.Contains(t, nettb.Must("stats").Stdout, "WOULD DROP")
}

func TestStatsJSONOfAnIdleLimit(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --max-flows 262144")...)
	assert.JSONEq(t, strings.ReplaceAll(`{"targets": [{"target": "eth0", "direction": "egress",
		"passed": C, "delayed": C, "dropped": C, "dropped_later": C, "marked_packets": 0, "queue_delay_ns": 0,
		"flow_table": {"used_flows": 0, "max_flows": 262144, "evicted_flows": 0}, "rules": []}]}`,
		"C", `{"packets": 0, "bytes": 0}`), nettb.Must("stats", "--json").Stdout)
}
