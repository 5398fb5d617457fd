// Package docker finds and follows containers through the Engine API, which Podman serves too.
package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/moby/moby/client"
)

const (
	// patience is how long the engine may take to answer.
	patience = 2 * time.Second
	// respite is how long an engine that did not answer is left alone, so that work on many
	// containers waits only once.
	respite = 10 * time.Second
)

// ErrNoAnswer means that the engine is down, hung or out of reach.
var ErrNoAnswer = errors.New("does not answer")

// Engine is a container engine on this host. It may be shared between goroutines.
type Engine struct {
	host    string   // from DOCKER_HOST
	sockets []string // where to look without one

	// known has a Container for each id, running or not, while Follow runs.
	known sync.Map

	mutex       sync.Mutex
	api         *client.Client
	silence     error
	silentUntil time.Time
	starting    []starting
	imageLabels map[string]map[string]string // by the image's id
}

// NewEngine returns the engine that DOCKER_HOST names, or else the first of Docker and Podman whose
// usual socket exists. It touches nothing until it is used.
func NewEngine() *Engine {
	return &Engine{host: os.Getenv(client.EnvOverrideHost), sockets: []string{"/var/run/docker.sock", "/run/podman/podman.sock"}}
}

func (e *Engine) address() (string, error) {
	if strings.HasPrefix(e.host, "unix://") {
		return e.host, nil
	}
	if e.host != "" {
		return "", fmt.Errorf("DOCKER_HOST %q is not a socket of this host; run nettb where the containers run, with DOCKER_HOST=unix:///PATH", e.host)
	}
	for _, socket := range e.sockets {
		if _, err := os.Stat(socket); !errors.Is(err, os.ErrNotExist) {
			return "unix://" + socket, nil
		}
	}
	return "", fmt.Errorf("the container engine %w: there is no %s; start Docker or podman.socket, or set DOCKER_HOST",
		ErrNoAnswer, strings.Join(e.sockets, " or "))
}

func (e *Engine) client() (*client.Client, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if time.Now().Before(e.silentUntil) {
		return nil, e.silence
	}
	if e.api != nil {
		return e.api, nil
	}
	host, err := e.address()
	if err != nil {
		return nil, err
	}
	if e.api, err = client.New(client.WithHost(host)); err != nil {
		return nil, fmt.Errorf("DOCKER_HOST %q: %w", host, err)
	}
	return e.api, nil
}

// ask makes one request, which may take no longer than the engine's patience.
func (e *Engine) ask(ctx context.Context, request func(context.Context, *client.Client) error) error {
	api, err := e.client()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	switch err = request(limited, api); {
	case err == nil || ctx.Err() != nil:
		return err
	case limited.Err() != nil:
		err = fmt.Errorf("the container engine at %s %w within %s; check it with `docker ps`", api.DaemonHost(), ErrNoAnswer, patience)
		e.setSilence(err, time.Now().Add(respite))
	case client.IsErrConnectionFailed(err):
		err = fmt.Errorf("the container engine at %s %w; start it, run as root, or set DOCKER_HOST", api.DaemonHost(), ErrNoAnswer)
	}
	return err
}

func (e *Engine) setSilence(err error, until time.Time) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.silence, e.silentUntil = err, until
}
