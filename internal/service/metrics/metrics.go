package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// metric is a family of series. Each has the labels target and direction before its own, and
// those of a pod's limit end with namespace and pod, as the rest of a cluster's metrics have them.
type metric struct {
	desc, ofPod *prometheus.Desc
	kind        prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	m := gauge(name, help, labels...)
	m.kind = prometheus.CounterValue
	return m
}

func gauge(name, help string, labels ...string) metric {
	labels = append([]string{"target", "direction"}, labels...)
	describe := func(labels []string) *prometheus.Desc { return prometheus.NewDesc("nettb_"+name, help, labels, nil) }
	return metric{describe(labels), describe(slices.Concat(labels, []string{"namespace", "pod"})), prometheus.GaugeValue}
}

const verdictHelp = " Passed includes delayed. An empty rule is the traffic that matches none."

var (
	enforced = gauge("enforced", "1 if the kernel enforces all of the limit, otherwise 0.")
	state    = gauge("state", "1 for the state that the limit is in, and 0 for the others.", "state")
	readable = gauge("counters_readable", "1 if this scrape could read the limit's counters, otherwise 0.")

	bytesTotal   = counter("bytes_total", "Bytes on the wire, by what became of them."+verdictHelp, "rule", "verdict")
	packetsTotal = counter("packets_total", "Packets on the wire, by what became of them."+verdictHelp, "rule", "verdict")
	markedTotal  = counter("marked_packets_total", "Packets marked with ECN's congestion experienced.", "rule")
	droppedLater = counter("dropped_later_packets_total", "Packets that passed and were then dropped by a qdisc or a container's guard.")

	byteRate   = gauge("rate_limit_bytes_per_second", "The configured rate of a shared or per-flow bucket.", "rule", "bucket")
	packetRate = gauge("rate_limit_packets_per_second", "The configured packet rate of a shared or per-flow bucket.", "rule", "bucket")
	queueDelay = gauge("queue_delay_seconds", "How long the queue of the target's or a rule's shared bucket is now.", "rule")

	tableUsed = gauge("flow_table_entries", "Flows in the flow table, idle ones included.")
	tableSize = gauge("flow_table_capacity", "Flows that the flow table can hold.")
	tableFull = gauge("flow_table_full", "1 if new flows or addresses have had to share a bucket in the last minute, for want of entries.")
	flowsMade = counter("flows_created_total", "Entries ever made in the flow table.")
)
