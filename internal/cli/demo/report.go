package demo

import (
	"net/netip"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Report is all that the demo measured. Rates are in bits a second on the wire.
type Report struct {
	Kernel Kernel  `json:"kernel"`
	Scenes []Scene `json:"scenes"`
}

// Kernel says how this kernel runs nettb.
type Kernel struct {
	Release string `json:"release"`
	Attach  string `json:"attach"`
	IsJIT   bool   `json:"jit_compiled"`
	// Qdisc makes packets wait. It is empty if the kernel has none that can.
	Qdisc policy.Qdisc `json:"qdisc,omitempty"`
}

// Scene is the outcome of some traffic under one limit, or none.
type Scene struct {
	Name    string   `json:"name"`
	Command string   `json:"command,omitempty"`
	Streams []Stream `json:"streams"`
	// Slots are the rate that arrived in each Slot of the scene, its start included.
	Slots []uint64      `json:"slots_bits_per_second"`
	Slot  time.Duration `json:"slot_ns"`
	Ping  Ping          `json:"ping"`
	Flows []Flow        `json:"flows,omitempty"`
}

// Stream is one sender's traffic, as the receiver measured it.
type Stream struct {
	Proto string `json:"proto"`
	Port  uint16 `json:"dport"`
	// Offered is zero for TCP, which sends all that it can.
	Offered  uint64 `json:"offered_bits_per_second,omitempty"`
	Received uint64 `json:"received_bits_per_second"`
}

// Ping is how a ping fared beside the streams.
type Ping struct {
	Sent   int           `json:"sent_packets"`
	Lost   int           `json:"lost_packets"`
	Median time.Duration `json:"median_ns,omitempty"`
}

// Flow is an entry of the kernel's flow table.
type Flow struct {
	Proto string     `json:"proto"`
	Src   netip.Addr `json:"src"`
	Sport uint16     `json:"sport,omitempty"`
	Dst   netip.Addr `json:"dst"`
	Dport uint16     `json:"dport,omitempty"`
	maps.Counters
	LimitedBy maps.Level `json:"limited_by,omitempty"`
}
