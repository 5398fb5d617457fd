package docker

import (
	"context"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/nettb/nettb/loader"
)

// An engine describes a container only once it runs, which is too late to limit its first packets.
// But its veth and its first process are there earlier, while the runtime still sets it up.
// All in this file only gains time: the engine announces whatever is missed here.

// startPatience is how long a container may be taken to be starting, if the engine says no more of it.
const startPatience = 5 * time.Second

// starting is a container that is known by its veth, ahead of the engine's word.
type starting struct {
	Container
	main  process
	since time.Time
}

// followStarts announces containers as they get a veth, until ctx ends.
func (e *Engine) followStarts(ctx context.Context, follower Follower) {
	e.known.Clear()
	go e.learn(ctx, nil)
	for ctx.Err() == nil {
		followVeths(ctx, func(main process, veth int) { go e.announceEarly(ctx, main, veth, follower) })
		select {
		case <-ctx.Done():
		case <-time.After(patience):
		}
	}
}

// learn notes containers ahead of their start, during which Podman does not list them. One that
// shares another's network has no veth of its own.
func (e *Engine) learn(ctx context.Context, filters client.Filters) {
	listed, _ := e.list(ctx, client.ContainerListOptions{All: true, Filters: filters})
	for _, item := range listed {
		if c, err := e.describeListed(ctx, item); err == nil && !container.NetworkMode(item.HostConfig.NetworkMode).IsContainer() {
			e.known.Store(c.ID, c)
		}
	}
}

func withID(id string) client.Filters { return client.Filters{}.Add("id", id) }

// noteEvent keeps what is known of containers up to date.
func (e *Engine) noteEvent(ctx context.Context, event events.Message) {
	if event.Type != events.ContainerEventType {
		return
	}
	switch id := event.Actor.ID; event.Action {
	case events.ActionCreate, events.ActionRename:
		e.known.Delete(id)
		e.endStart(id)
		go e.learn(ctx, withID(id))
	case events.ActionStart:
		e.endStart(id)
	case events.ActionDestroy, events.ActionRemove:
		e.known.Delete(id)
	}
}

func (e *Engine) announceEarly(ctx context.Context, main process, veth int, follower Follower) {
	id := main.containerID()
	if _, isKnown := e.known.Load(id); !isKnown && id != "" {
		e.learn(ctx, withID(id))
	}
	known, _ := e.known.Load(id)
	c, isKnown := known.(Container)
	if !isKnown {
		return
	}
	e.endStart(id)
	e.mutex.Lock()
	e.starting = append(e.starting, starting{c, main, time.Now()})
	e.mutex.Unlock()
	c.NewVeth = veth
	follower.Arrived(c)
}

// locateStarting finds a container that announceEarly has seen, without a word with the engine.
func (e *Engine) locateStarting(nameOrID string) (loader.Sandbox, bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for _, s := range e.starting {
		if (nameOrID == s.ID || nameOrID == s.Name) && time.Since(s.since) < startPatience && s.main.containerID() == s.ID {
			return loader.Sandbox{ID: s.ID, Name: s.Name, Netns: s.main.file("ns/net")}, true
		}
	}
	return loader.Sandbox{}, false
}

// endStart leaves it to the engine to describe a container, and any whose start has taken too long.
func (e *Engine) endStart(id string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.starting = slices.DeleteFunc(e.starting, func(s starting) bool { return s.ID == id || time.Since(s.since) > startPatience })
}
