package label

import (
	"fmt"
	"strconv"
	"time"

	"github.com/nettb/nettb/policy"
)

// Whoever starts a container chooses its labels, but the host's kernel pays for its flow table and
// for the packets that wait.
const (
	mostFlows = 65536
	// A queue may always be as long as the default one, which at a high rate holds more.
	mostQueueBytes, mostQueuePackets, defaultQueue = 64e6, 40_000, 250 * time.Millisecond
)

// lowerToCaps keeps a limit from taking too much of the host's memory. It does not refuse one, as
// the workload would then have no limit at all.
func (r reader) lowerToCaps(limit *policy.Limit, prefix string) {
	warn := func(key, asked, most string) {
		*r.lowered = append(*r.lowered, fmt.Sprintf("%s %s%s %s is lowered to %s, the most that %[1]ss may ask for; the host's config file may set more",
			r.noun, prefix, key, asked, most))
	}
	if limit.MaxFlows > mostFlows {
		warn("max-flows", strconv.Itoa(int(limit.MaxFlows)), strconv.Itoa(mostFlows))
		limit.MaxFlows = mostFlows
	}
	lower := func(key string, size *policy.Size, rate policy.Rate) {
		if most := longestQueue(rate); size.Tokens(rate) > most.Tokens(rate) {
			warn(key, size.String(), most.String())
			*size = most
		}
	}
	lower("queue", &limit.Shared.Queue, limit.Shared.Rate)
	lower("flow-queue", &limit.Flow.Queue, limit.Flow.Rate)
	if !limit.Shared.Peak.IsZero() { // a burst then waits for the peak
		lower("burst", &limit.Shared.Burst, limit.Shared.Rate)
	}
}

func longestQueue(rate policy.Rate) policy.Size {
	most := policy.Size{Amount: mostQueueBytes, Unit: policy.Bytes}
	if rate.Packets {
		most = policy.Size{Amount: mostQueuePackets, Unit: policy.Packets}
	}
	if usual := (policy.Size{Amount: uint64(defaultQueue), Unit: policy.Nanoseconds}); usual.Tokens(rate) > most.Amount {
		return usual
	}
	return most
}
