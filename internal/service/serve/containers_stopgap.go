package serve

import (
	"context"
	"errors"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/service/stopgap"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	// longestStopgap ends a stopgap whose limit is late, as when another writer holds the lock.
	longestStopgap = 2 * time.Second
	// A stopgap passes what a policer would at once, and no less than leastAllowance.
	allowanceTime, leastAllowance = 250 * time.Millisecond, 256 << 10
)

// holdBack puts a stopgap on a container's new veth, in each direction that is due a limit, until release.
func (s *service) holdBack(ctx context.Context, w Workload) (release func()) {
	if w.NewVeth == 0 {
		return func() {}
	}
	held, release := context.WithTimeout(ctx, longestStopgap)
	// The kernel is slow to return from an attachment that is in force already, so none waits for another.
	isHeld := map[policy.Direction]bool{}
	hold := func(direction policy.Direction, limit policy.Limit) {
		if allowance, isLimited := allowanceOf(limit); isLimited && !isHeld[direction] {
			isHeld[direction] = true
			go s.holdVeth(held, w, direction, allowance)
		}
	}
	for direction, limit := range w.Limits {
		hold(direction, limit)
	}
	// A limit that was set by hand, or comes from the file, has a record by now.
	stored, _ := s.Loader.Status(held, w.Name)
	for _, limit := range stored {
		if limit.Sandbox.ID == w.Target.Owner || limit.Source.Origin == loader.FromFile {
			hold(limit.Direction, limit.Limit)
		}
	}
	return release
}

func (s *service) holdVeth(held context.Context, w Workload, direction policy.Direction, allowance uint64) {
	attached, err := stopgap.Attach(w.NewVeth, record.Opposite(direction), allowance)
	if err == nil {
		<-held.Done()
		err = attached.Close()
	}
	if err != nil && !errors.Is(err, ebpf.ErrNotSupported) && !errors.Is(err, unix.ENODEV) {
		s.Log.Warn("not held back until its limit is set", "target", w.Name.String(), "error", err)
	}
}

func allowanceOf(limit policy.Limit) (bytes uint64, isLimited bool) {
	const frameBytes = 1514
	rate := limit.Shared.Rate
	if bytes = (policy.Size{Amount: uint64(allowanceTime), Unit: policy.Nanoseconds}).Tokens(rate); rate.Packets {
		bytes *= frameBytes
	}
	resolved, _ := limit.Resolve(policy.Queueing{Qdisc: policy.FQ}) // which can honour every limit
	return max(bytes, leastAllowance), !limit.Observe && part.LimitsAnything(resolved)
}
