package serve

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/nettb/nettb/internal/service/follow"
	"github.com/nettb/nettb/loader"
)

// lineKeepers has a goroutine for each limit that measures round trips.
type lineKeepers struct {
	stops   map[string]func()
	running sync.WaitGroup
}

// keep starts and stops them, so that there is one for each id.
func (k *lineKeepers) keep(ctx context.Context, l *loader.Loader, log *slog.Logger, ids []string) {
	for id, stop := range k.stops {
		if !slices.Contains(ids, id) {
			stop()
			delete(k.stops, id)
		}
	}
	for _, id := range ids {
		if k.stops[id] != nil {
			continue
		}
		if k.stops == nil {
			k.stops = map[string]func(){}
		}
		own, stop := context.WithCancel(ctx)
		k.stops[id] = stop
		k.running.Go(func() {
			var last string
			follow.Run(own, l, id, func(err error) {
				if err.Error() != last {
					last = err.Error()
					log.Error("failed", "error", last)
				}
			})
		})
	}
}

// stop returns when all have saved what they have learnt.
func (k *lineKeepers) stop() {
	for _, stop := range k.stops {
		stop()
	}
	k.running.Wait()
}
