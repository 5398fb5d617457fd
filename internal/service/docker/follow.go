package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
)

// Container is a running container.
type Container struct {
	ID, Name string
	// Labels include those of the image, unless they replace them.
	Labels, ImageLabels map[string]string
	// NewVeth is the index of the host's end, if the container is announced for a veth that it has just got.
	NewVeth int
}

// IsNamed reports whether a target's owner is the container's name, or at least 12 digits of its id.
func (c Container) IsNamed(nameOrID string) bool {
	return nameOrID == c.Name || strings.HasPrefix(c.ID, nameOrID) && !partOfID.MatchString(nameOrID)
}

// Running lists the containers that run, paused ones included.
func (e *Engine) Running(ctx context.Context) (running []Container, err error) {
	listed, err := e.list(ctx, client.ContainerListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range listed {
		found, err := e.describeListed(ctx, item)
		if err != nil {
			return nil, err
		}
		running = append(running, found)
	}
	return running, nil
}

func (e *Engine) list(ctx context.Context, options client.ContainerListOptions) (listed []container.Summary, err error) {
	err = e.ask(ctx, func(ctx context.Context, api *client.Client) error {
		result, err := api.ContainerList(ctx, options)
		listed = result.Items
		return err
	})
	return listed, err
}

func (e *Engine) describeListed(ctx context.Context, item container.Summary) (Container, error) {
	found := Container{ID: item.ID, Name: item.ID, Labels: item.Labels}
	for _, name := range item.Names {
		// The other names are those of links, as in /app/db.
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			found.Name = name
		}
	}
	return e.describe(ctx, found, item.ImageID)
}

// Follower is told what becomes of containers. Its functions are called from several goroutines.
type Follower struct {
	// Connected says that no event is missed from now on.
	Connected func()
	// Arrived says that a container which runs, or is about to, has a new interface or a new name.
	Arrived func(Container)
	// Changed says that some container has stopped, left a network, given up its name or been
	// removed, or could not be described.
	Changed func()
}

// Follow reports events until the connection to the engine or ctx ends, and returns why.
func (e *Engine) Follow(ctx context.Context, follower Follower) error {
	e.forget()
	var api *client.Client
	err := e.ask(ctx, func(ctx context.Context, connected *client.Client) (err error) {
		api = connected
		_, err = api.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
		return err
	})
	if err != nil {
		return err
	}
	// The engine answers before it subscribes, so ask for the moment between as well.
	stream := api.Events(ctx, client.EventsListOptions{Since: strconv.FormatInt(time.Now().Unix(), 10)})
	e.setSilence(nil, time.Time{})
	following, cancel := context.WithCancel(ctx)
	defer cancel()
	go e.followStarts(following, follower)
	follower.Connected()
	for {
		select {
		case event := <-stream.Messages:
			e.dispatch(ctx, event, follower)
		case err := <-stream.Err:
			return fmt.Errorf("the container engine at %s has hung up: %w", api.DaemonHost(), err)
		}
	}
}

// forget drops the client, as the engine may come back with another version of the API.
func (e *Engine) forget() {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.api != nil {
		_ = e.api.Close()
	}
	e.api = nil
}

func (e *Engine) dispatch(ctx context.Context, event events.Message, follower Follower) {
	if event.Type != events.ContainerEventType && event.Type != events.NetworkEventType {
		return
	}
	e.setSilence(nil, time.Time{})
	e.noteEvent(ctx, event)
	// The engine describes a container only once it has started, so each waits on its own.
	id := event.Actor.ID
	switch event.Action {
	case events.ActionConnect:
		go e.announce(ctx, cmp.Or(event.Actor.Attributes["container"], id), follower)
	case events.ActionStart:
		go e.announce(ctx, id, follower)
	case events.ActionRename:
		go e.announce(ctx, id, follower)
		follower.Changed()
	case events.ActionDie, "died", events.ActionDisconnect, events.ActionDestroy, events.ActionRemove:
		follower.Changed()
	}
}

func (e *Engine) announce(ctx context.Context, id string, follower Follower) {
	found, err := e.inspect(ctx, id)
	if errors.Is(err, ErrNoAnswer) {
		follower.Changed()
	}
	if err != nil || found.State == nil || found.State.Pid == 0 || found.Config == nil {
		return
	}
	if c, err := e.describe(ctx, Container{ID: found.ID, Name: nameOf(found), Labels: found.Config.Labels}, found.Image); err != nil {
		follower.Changed()
	} else {
		follower.Arrived(c)
	}
}
