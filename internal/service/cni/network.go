package cni

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/loader"
)

// Network is a network that the plugin is chained in.
type Network struct {
	Name string
	// Limits are what the plugin's entry gives every pod. A direction may have nothing but exemptions.
	Limits label.Limits
	// HasRates says that the entry has rates of its own, which switch off the standard annotations.
	HasRates bool

	entry config
}

// Network reads the plugin's entry, and checks that it keeps its pods where the loader looks.
func (i *Installer) Network(l *loader.Loader) (*Network, error) {
	list, plugin, err := i.entry(pluginType)
	if err != nil {
		return nil, err
	}
	entry, err := readConfig(plugin.Bytes)
	if err != nil {
		return nil, fmt.Errorf("network %s: %w", list.Name, err)
	}
	if dir := cmp.Or(entry.StateDir, l.StateDir()); filepath.Clean(dir) != filepath.Clean(l.StateDir()) {
		return nil, fmt.Errorf("network %s: its stateDir is %s, and not %s; remove the key, or set $NETTB_STATE_DIR to match", list.Name, dir, l.StateDir())
	}
	entry.Name, entry.StateDir = list.Name, l.StateDir()
	limits, err := entry.over(settings{}).toLimits()
	return &Network{Name: list.Name, Limits: limits, HasRates: entry.Rates != nil, entry: entry}, err
}

// entry finds a plugin in the network's list.
func (i *Installer) entry(kind string) (*libcni.NetworkConfigList, *libcni.PluginConfig, error) {
	path, err := findList(i.Conf)
	if err != nil {
		return nil, nil, err
	}
	list, err := libcni.ConfListFromFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	at := slices.IndexFunc(list.Plugins, func(plugin *libcni.PluginConfig) bool { return plugin.Network.Type == kind })
	if at < 0 {
		return nil, nil, fmt.Errorf("%s: %s is not chained", path, kind)
	}
	return list, list.Plugins[at], nil
}

// Equal reports whether two networks give their pods the same.
func (n *Network) Equal(other *Network) bool {
	return other != nil && n.Name == other.Name && n.HasRates == other.HasRates && n.Limits.Equal(other.Limits)
}
