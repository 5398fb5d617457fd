// Package cni is nettb-cni: a chained plugin that stands in for the standard bandwidth plugin,
// and the step that installs it on a node.
package cni

import (
	"log"
	"runtime/debug"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"
)

const (
	pluginType = "nettb-cni"
	about      = "nettb-cni is a CNI plugin that limits a pod's bandwidth; the container runtime calls it.\n" +
		"To put it on a node, see `nettb-cni install --help`."

	exitFailed, exitUsage = 1, 2

	garbageBytes = 64 << 20
)

// Results have listed their interfaces, and so could be chained, since 0.3.0.
var supportedVersions = version.VersionsStartingFrom("0.3.0")

// Main runs the program and returns its exit status. A runtime passes no arguments.
func Main(args []string) int {
	log.SetFlags(0)
	log.SetPrefix(pluginType + ": ")
	switch {
	case len(args) > 0 && args[0] == "install":
		return runInstall(args[1:])
	case len(args) > 0 && args[0] == "uninstall":
		return runUninstall(args[1:])
	case len(args) > 0:
		log.Print("the only commands are `nettb-cni install` and `uninstall`; a container runtime passes none")
		return exitUsage
	}
	// A call is over in milliseconds, and a pod waits for it: collect garbage only if it piles up.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(garbageBytes)
	skel.PluginMainFuncs(skel.CNIFuncs{Add: add, Check: check, Del: del, GC: collect, Status: status}, supportedVersions, about)
	return 0
}
