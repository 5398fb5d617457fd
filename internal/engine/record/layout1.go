package record

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// Layout 1 had fields of their own for the two programs, left the queue to be worked out, and
// kept the obstacle to shaping as a sentence.

type revision1 struct {
	Serial uint32 `json:"serial"`
	Wanted
	Slots       []Slot           `json:"slots"`
	Queueing    queueing1        `json:"site"`
	Sandbox     Sandbox          `json:"sandbox"`
	Points      []hook.Hook      `json:"points"`
	GuardPoints []hook.Hook      `json:"guard_points"`
	Inside      []netdev.Address `json:"inside"`
	NoEthernet  bool             `json:"no_ethernet"`
	Main        *program1        `json:"main"`
	Guard       *program1        `json:"guard"`
	LostPackets int64            `json:"lost_packets"`
}

type queueing1 struct {
	Qdisc    policy.Qdisc `json:"Waiter"`
	Obstacle string       `json:"Obstacle"`
}

type program1 struct {
	Folder  string         `json:"folder"`
	Build   string         `json:"build"`
	Variant string         `json:"shape"`
	ID      ebpf.ProgramID `json:"program"`
	Policy  uint32         `json:"policy"`
}

func fromLayout1(data []byte) (Record, error) {
	var old struct {
		Header
		Current  *revision1 `json:"current"`
		Next     *revision1 `json:"next"`
		Clearing bool       `json:"clearing"`
	}
	err := json.Unmarshal(data, &old)
	return Record{Header: old.Header, Current: old.Current.migrate(), Next: old.Next.migrate(), Clearing: old.Clearing}, err
}

func (r *revision1) migrate() *Revision {
	if r == nil {
		return nil
	}
	rev := &Revision{
		Serial: r.Serial, Wanted: r.Wanted, Slots: r.Slots, Queueing: queueingFromSentence(r.Queueing), LostPackets: r.LostPackets,
		Place: Place{Hooks: r.Points, NoEthernet: r.NoEthernet, Sandbox: r.Sandbox, Inside: r.Inside, Outside: r.GuardPoints},
		Parts: map[PartName]*Part{},
	}
	if r.Main == nil {
		return rev
	}
	rev.Parts[ProgramPart] = &Part{Hooks: r.Points, Program: (*Program)(r.Main)}
	if r.Guard != nil {
		rev.Parts[GuardPart] = &Part{Hooks: r.GuardPoints, Program: (*Program)(r.Guard)}
	}
	if resolved, err := r.Limit.Resolve(policy.Queueing{Qdisc: r.Queueing.Qdisc, Obstacle: r.Queueing.Obstacle}); err == nil && resolved.Qdisc != policy.NoQdisc && !resolved.Observe {
		waiting := &Part{}
		for _, at := range r.Points {
			waiting.Claims = append(waiting.Claims, QdiscClaim(at.Address))
		}
		rev.Parts[QueuePart] = waiting
	}
	return rev
}

func queueingFromSentence(old queueing1) queue.Queueing {
	queueing := queue.Queueing{Qdisc: old.Qdisc}
	switch text := old.Obstacle; {
	case text == "":
	case strings.HasPrefix(text, "the root qdisc of "):
		queueing.Obstacle = queue.ForeignQdisc
		if found := regexp.MustCompile(`^the root qdisc of (.*) \((.*)\)`).FindStringSubmatch(text); found != nil {
			queueing.Interface, queueing.ForeignKind = found[1], found[2]
		}
	case strings.HasPrefix(text, "the limit on "):
		queueing.Obstacle = queue.Claimed
		_ = queueing.Holder.UnmarshalText([]byte(strings.TrimSuffix(strings.TrimPrefix(text, "the limit on "), " already shapes there")))
	case strings.HasSuffix(text, "as they arrive"):
		queueing.Obstacle = queue.Arrival
	case strings.HasSuffix(text, "between interfaces"):
		queueing.Obstacle = queue.SeveralInterfaces
	case strings.Contains(text, "neither"):
		queueing.Obstacle = queue.NoQdisc
	default:
		queueing.Obstacle = queue.NoFQ
	}
	return queueing
}
