package label

import (
	"fmt"
	"time"

	"github.com/nettb/nettb/policy"
)

// Whoever starts a container chooses its labels, but the host's kernel pays for its flow table and
// for the packets that wait.
const (
	mostFlows = 65536
	// A queue may always be as long as the default one, which at a high rate holds more.
	mostQueueBytes, mostQueuePackets, defaultQueue = 64e6, 40_000, 250 * time.Millisecond

	overCapAdvice = "lower it, or set it in the host's config file"
)

// checkCaps refuses a limit that would take too much of the host's memory.
func (r reader) checkCaps(limit policy.Limit, prefix string) error {
	if limit.MaxFlows > mostFlows {
		return fmt.Errorf("%s %smax-flows %d is over the %d that %[1]ss may ask for: %[5]s", r.noun, prefix, limit.MaxFlows, mostFlows, overCapAdvice)
	}
	type waiting struct {
		key  string
		size policy.Size
		rate policy.Rate
	}
	queues := []waiting{{"queue", limit.Shared.Queue, limit.Shared.Rate}, {"flow-queue", limit.Flow.Queue, limit.Flow.Rate}}
	if !limit.Shared.Peak.IsZero() { // a burst then waits for the peak
		queues = append(queues, waiting{"burst", limit.Shared.Burst, limit.Shared.Rate})
	}
	for _, queue := range queues {
		most := policy.Size{Amount: mostQueueBytes, Unit: policy.Bytes}
		if queue.rate.Packets {
			most = policy.Size{Amount: mostQueuePackets, Unit: policy.Packets}
		}
		if queue.size.Tokens(queue.rate) > most.Amount && queue.size.Duration(queue.rate) > defaultQueue {
			return fmt.Errorf("%s %s%s %s keeps more waiting than the %s that %[1]ss may ask for: %[6]s", r.noun, prefix, queue.key, queue.size, most, overCapAdvice)
		}
	}
	return nil
}
