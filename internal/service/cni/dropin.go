package cni

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"
)

// checkDropIns fails if the network has a plugin of one of these types in a file of its own. The
// runtime appends those from a folder beside the list, which is named after the network.
func checkDropIns(path string, types ...string) error {
	data, _ := os.ReadFile(path)
	list, err := libcni.NetworkConfFromBytes(data)
	if err != nil || list.LoadOnlyInlinedPlugins {
		return nil //nolint:nilerr // the caller reports a list that cannot be read
	}
	plugins, _ := libcni.NetworkPluginConfsFromFiles(filepath.Dir(path), list.Name) // on an error the runtime loads none
	for _, plugin := range plugins {
		if slices.Contains(types, plugin.Network.Type) {
			return fmt.Errorf("a file in %s adds %s to it; delete that file", filepath.Join(filepath.Dir(path), list.Name), plugin.Network.Type)
		}
	}
	return nil
}
