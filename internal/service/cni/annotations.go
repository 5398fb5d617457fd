package cni

import (
	"encoding/json"
	"maps"

	"github.com/nettb/nettb/internal/config/label"
)

// annotationsCapability has containerd and CRI-O pass a pod's annotations.
const annotationsCapability = "io.kubernetes.cri.pod-annotations"

// withAnnotations returns an entry with or without that capability, or nil if it is so already.
func withAnnotations(entry object, isWanted bool) object {
	capabilities := object{}
	_ = json.Unmarshal(entry["capabilities"], &capabilities) // it may have none
	if _, has := capabilities[annotationsCapability]; has == isWanted || capabilities == nil {
		return nil
	}
	if delete(capabilities, annotationsCapability); isWanted {
		capabilities[annotationsCapability] = json.RawMessage("true")
	}
	entry = maps.Clone(entry)
	if entry["capabilities"], _ = json.Marshal(capabilities); len(capabilities) == 0 {
		delete(entry, "capabilities")
	}
	return entry
}

// annotated returns what a pod's own annotations make of its ceiling, or nil if it has none. The
// agent reports those that are bad.
func (c config) annotated(ceiling label.Limits) label.Limits {
	own := maps.Clone(c.RuntimeConfig.Annotations)
	if maps.DeleteFunc(own, func(name, _ string) bool { return !label.IsOurs(name) }); len(own) == 0 {
		return nil
	}
	// The runtime has read the standard annotations.
	for direction, limit := range c.limits {
		if !limit.Shared.Rate.IsZero() {
			label.LowerRate(own, direction, limit.Shared.Rate)
		}
	}
	if ceiling == nil {
		ceiling, _ = c.over(settings{}).toLimits() // readConfig has checked them
	}
	limits, _ := ceiling.Annotate(own)
	return limits.Effective()
}
