// Package maps holds the types of the counters and flows that package loader reads from a limit's
// BPF maps. Its other names are deprecated plumbing.
package maps

import (
	"time"

	"github.com/nettb/nettb/internal/datapath"
)

type (
	// Count is an amount of traffic: Packets, which are segments, and their Bytes on the wire.
	Count = datapath.Count
	// Counters say what became of traffic. Passed includes Delayed, and Passed and Dropped together
	// are all that was offered. While a limit only observes, all is Passed, beside WouldDrop and WouldDelay.
	Counters = datapath.Counters
	// FlowKey identifies a flow. Traffic that is not IP, or not readable as such, has only an EtherType.
	FlowKey = datapath.FlowKey
	// Flow is an entry of the flow table: its key, its counters, its rule, and the Level that last
	// held it back. Its times are on the clock that Now reads.
	Flow = datapath.Flow
	// Level names one of the buckets that a packet passes.
	Level = datapath.Level
)

// The levels, from the inside out.
const (
	LevelFlow       = datapath.LevelFlow
	LevelSubscriber = datapath.LevelSubscriber
	LevelRule       = datapath.LevelRule
	LevelTarget     = datapath.LevelTarget
)

// Now reads the clock that the program reads: the time since boot, less any time suspended.
func Now() time.Duration { return datapath.Now() }
