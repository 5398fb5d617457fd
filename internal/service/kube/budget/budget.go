package budget

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nettb/nettb/policy"
)

// Budget is one node's side of one total.
type Budget struct {
	Key
	Node   string
	Client *rest.RESTClient
	Group  Group

	asked  atomic.Pointer[Asked]
	keeper atomic.Pointer[keeper]
}

// Asked is what a namespace asks of a node.
type Asked struct {
	Total policy.Limit
	// UID is the namespace's.
	UID     types.UID
	HasPods bool
}

// Ask must be called before Run, and may be called again at any time.
func (b *Budget) Ask(asked Asked) { b.asked.Store(&asked) }

// Run keeps the node's part until ctx ends. While the node has no pods, it neither watches nor writes.
func (b *Budget) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if b.asked.Load().HasPods {
			b.takePart(ctx)
		}
		pause(ctx, stepTime)
	}
}

func pause(ctx context.Context, span time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(span):
	}
}

// takePart returns once the node has retired.
func (b *Budget) takePart(ctx context.Context) {
	owner := b.asked.Load().UID
	ledger := newLedger(api{b.Key, b.Client, owner}, b.Node)
	k := &keeper{node: b.Node, ledger: ledger, group: b.Group, allowed: firstPart}
	b.keeper.Store(k)
	defer b.keeper.Store(nil)
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { ledger.run(ctx, b.logger(ctx)) })
	watching.Go(func() { ledger.report(ctx, b.logger(ctx)) })
	for failed := b.logger(ctx); ctx.Err() == nil; pause(ctx, stepTime) {
		asked := b.asked.Load()
		isDone, err := k.step(ctx, time.Now(), asked.Total, asked.HasPods)
		if failed(unlessOvertaken(err)); isDone || asked.UID != owner {
			return
		}
	}
}

// logger returns a function that logs a fault unless it is the same as the last.
func (b *Budget) logger(ctx context.Context) func(error) {
	last := ""
	return func(err error) {
		if err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			slog.Warn("total", "namespace", b.Namespace, "direction", b.Direction.String(), "error", err)
		}
	}
}

// Leave removes the node's part and the summary, after Run has returned, as the namespace has no such total any more.
func (b *Budget) Leave(ctx context.Context) error {
	a := api{Key: b.Key, client: b.Client}
	return errors.Join(a.delete(ctx, partResource, a.partName(b.Node), ""), a.delete(ctx, summaryResource, a.summaryName(), ""))
}

// Usage returns the total's quota and what all nodes have used of it, if the node knows.
func (b *Budget) Usage() (quota policy.Size, used uint64, isKnown bool) {
	quota = b.asked.Load().Total.Quota.Allowance.Amount
	if k := b.keeper.Load(); k != nil && !quota.IsZero() {
		if used := k.usedByAll.Load(); used != nil {
			return quota, *used, true
		}
	}
	return quota, 0, false
}
