package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// linkState is as much of an interface as decides its limit. Other changes, nettb's own among
// them, start no pass.
type linkState struct {
	name string
	isUp bool
}

func (s *service) followLinks(ctx context.Context) error {
	return persist(ctx, func() error { return s.readLinks(ctx) }, func(err error) {
		s.Log.Warn("missed some changes of interfaces; looking at all of them", "error", err)
	})
}

// readLinks returns when the subscription ends, as it does if the kernel has dropped a message.
func (s *service) readLinks(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan netlink.LinkUpdate)
	if err := netlink.LinkSubscribe(updates, ctx.Done()); err != nil {
		return fmt.Errorf("subscribe to netlink: %w", err)
	}
	s.urgent.ring()
	known := map[int32]linkState{}
	for update := range updates {
		was, now := known[update.Index], linkState{update.Attrs().Name, update.Attrs().Flags&net.FlagUp != 0}
		if update.Header.Type == unix.RTM_DELLINK {
			delete(known, update.Index)
		} else if known[update.Index] = now; was == now {
			continue
		}
		// A detour is no target, but a limit is broken without it.
		if (netdev.Device{Link: update.Link}).IsDetour() {
			s.stale.ring()
			continue
		}
		send(ctx, s.links, now.name)
	}
	return errors.New("netlink has dropped messages")
}

// linkPass applies the entries for this namespace's interfaces, if one of them covers the named
// interface or another that waits its turn. It takes them all, as an exact name beats a pattern.
func (s *service) linkPass(ctx context.Context, name string) error {
	names := []string{name}
	for range len(s.links) {
		names = append(names, <-s.links)
	}
	if s.rules.hasSenders {
		s.stale.ring()
	}
	s.adoptAppliedFile(ctx)
	isInterface := func(target policy.Target) bool { return target.Kind == policy.Interface }
	if !slices.ContainsFunc(requestsOf(s.File, isInterface), func(request loader.Request) bool { return covers(request.Target, names) }) {
		return nil
	}
	s.stale.ring()
	return s.applyFile(ctx, isInterface, loader.ApplyOptions{KeepEdits: true})
}

func covers(target policy.Target, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		matches, _ := path.Match(target.Interface, name)
		return matches || name == target.Interface
	})
}
