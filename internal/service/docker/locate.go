package docker

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/nettb/nettb/loader"
)

// partOfID matches a name, such as "db", that the engine would also take for the start of an id.
var partOfID = regexp.MustCompile(`^[0-9a-f]{1,11}$`)

// Locate implements loader.Engine. An id needs at least the 12 digits that `docker ps` prints.
// A container without a network of its own is refused.
func (e *Engine) Locate(ctx context.Context, nameOrID string) (loader.Sandbox, error) {
	if sandbox, isStarting := e.locateStarting(nameOrID); isStarting {
		return sandbox, nil
	}
	found, err := e.inspect(ctx, nameOrID)
	if err != nil {
		return loader.Sandbox{}, err
	}
	sandbox := loader.Sandbox{ID: found.ID, Name: nameOf(found)}
	if found.State == nil || found.State.Pid == 0 {
		return sandbox, fmt.Errorf("container:%s %w; start it first", sandbox.Name, loader.ErrStopped)
	}
	main := process(found.State.Pid)
	if err := main.checkIsOf(sandbox); err != nil {
		return sandbox, err
	}
	if err := e.checkOwnsNetwork(ctx, found, main); err != nil {
		return sandbox, err
	}
	sandbox.Netns = main.file("ns/net")
	return sandbox, nil
}

func (e *Engine) inspect(ctx context.Context, nameOrID string) (container.InspectResponse, error) {
	var result client.ContainerInspectResult
	err := e.ask(ctx, func(ctx context.Context, api *client.Client) (err error) {
		result, err = api.ContainerInspect(ctx, nameOrID, client.ContainerInspectOptions{})
		return err
	})
	// The engine has resolved a short name as an id, or has found it ambiguous as one.
	misread := partOfID.MatchString(nameOrID) && nameOf(result.Container) != nameOrID &&
		(err == nil || errdefs.IsInvalidArgument(err) || errdefs.IsInternal(err))
	if misread || errdefs.IsNotFound(err) && !errors.Is(err, ErrNoAnswer) {
		return container.InspectResponse{}, fmt.Errorf("container:%s %w; `docker ps` lists the names and ids", nameOrID, loader.ErrAbsent)
	} else if err != nil {
		return container.InspectResponse{}, fmt.Errorf("container:%s: %w", nameOrID, err)
	}
	return result.Container, nil
}

func nameOf(found container.InspectResponse) string { return strings.TrimPrefix(found.Name, "/") }

func (e *Engine) checkOwnsNetwork(ctx context.Context, found container.InspectResponse, main process) error {
	var mode container.NetworkMode
	if found.HostConfig != nil {
		mode = found.HostConfig.NetworkMode
	}
	switch {
	case mode.IsHost() || main.sharesNetworkWith("thread-self") || main.sharesNetworkWith("1"):
		return onHostNetwork(nameOf(found), main)
	case mode.IsContainer():
		owner := mode.ConnectedContainer()
		if other, err := e.inspect(ctx, owner); err == nil {
			owner = nameOf(other)
		}
		return refusal("container:%s shares the network of container:%s; limit that one, which covers both", nameOf(found), owner)
	}
	return nil
}
