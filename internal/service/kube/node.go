package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nettb/nettb/internal/service/cni"
	"github.com/nettb/nettb/loader"
)

const (
	// checkTime is how often the plugin is chained again if need be, as a network's own agent may
	// rewrite its list at any time.
	checkTime = 2 * time.Second
	// probeTime is how long a program that has loaded is trusted to load again.
	probeTime = 2 * time.Minute
)

// node keeps the plugin installed, and the limits on this build's programs. It needs no API server.
type node struct {
	installer *cni.Installer
	loader    *loader.Loader
	// changed is called when state has something new to say.
	changed func()

	probed time.Time

	mutex   sync.Mutex
	network *cni.Network
	fault   error
}

// state returns the network that the plugin was last seen chained in, or nil, and why a new pod
// would not be limited now.
func (n *node) state() (*cni.Network, error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.network == nil && n.fault == nil {
		return nil, errors.New("nettb-cni is being installed, and the limits upgraded")
	}
	return n.network, n.fault
}

func (n *node) keep(ctx context.Context) {
	for isUpgraded := false; ctx.Err() == nil; {
		network, fault := n.check()
		// The old plugin is gone by now, so no limit is made with an old program after this.
		if fault == nil && !isUpgraded {
			n.upgrade(ctx)
			isUpgraded = true
		}
		n.publish(network, fault)
		select {
		case <-ctx.Done():
		case <-time.After(checkTime):
		}
	}
}

// check chains the plugin only where it can work, as it would otherwise keep limited pods from starting.
func (n *node) check() (*cni.Network, error) {
	if time.Since(n.probed) > probeTime {
		if err := cni.Probe(n.loader); err != nil {
			return nil, fmt.Errorf("nettb-cni cannot load its program: %w", err)
		}
		n.probed = time.Now()
	}
	if err := n.installer.Install(); err != nil {
		return nil, fmt.Errorf("nettb-cni is not chained: %w", err)
	}
	return n.installer.Network(n.loader)
}

func (n *node) upgrade(ctx context.Context) {
	changes, err := n.loader.Upgrade(ctx)
	for _, change := range changes {
		if change.Action == loader.Upgraded {
			slog.Info("upgraded", "target", change.Target.String(), "direction", change.Direction.String())
		}
	}
	if err != nil {
		slog.Error("some limits keep their old program", "error", err)
	}
}

func (n *node) publish(network *cni.Network, fault error) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if fmt.Sprint(fault) != fmt.Sprint(n.fault) {
		if n.fault = fault; fault != nil {
			slog.Error("not ready", "error", fault)
		}
		n.changed()
	}
	if fault == nil && !network.Equal(n.network) {
		n.network = network
		n.changed()
	}
}
