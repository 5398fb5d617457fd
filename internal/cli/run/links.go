package run

import (
	"context"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
)

// watchLinks passes on the changes of interfaces until the context ends, and an empty one if it has missed some.
func watchLinks(ctx context.Context) (<-chan netlink.LinkUpdate, error) {
	subscribe := func() (chan netlink.LinkUpdate, error) {
		updates := make(chan netlink.LinkUpdate)
		return updates, netlink.LinkSubscribe(updates, ctx.Done())
	}
	updates, err := subscribe()
	if err != nil {
		return nil, fmt.Errorf("subscribe to netlink: %w", err)
	}
	all := make(chan netlink.LinkUpdate)
	go func() {
		for ctx.Err() == nil {
			update, isOpen := <-updates
			for !isOpen && ctx.Err() == nil {
				time.Sleep(ringsBlindlyEvery)
				updates, err = subscribe()
				isOpen = err == nil
			}
			select {
			case all <- update:
			case <-ctx.Done():
			}
		}
	}()
	return all, nil
}
