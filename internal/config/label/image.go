package label

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

// Read returns what a container's labels ask for. They include those of its image, of which only
// the ones that limit count. That holds even if all are the image's: an engine does not tell
// whether whoever started the container gave the same label too.
func Read(labels, ofImage map[string]string) (Limits, Unmet) {
	r := reader{noun: "label", labels: maps.Clone(labels), ofImage: ofImage}
	var passedOver []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if r.isInherited(name) && isKnown(name) && !policy.KeyNamed(keyOf(name)).OnlyLimits {
			passedOver = append(passedOver, name)
			delete(r.labels, name)
		}
	}
	limits, unmet := r.overValid(nil)
	unmet.PassedOver = passedOver
	return limits, unmet
}

// ImageWarning explains the labels that Read has passed over.
func ImageWarning(passedOver []string) string {
	return fmt.Sprintf("an image may set only %s, so these labels, which its image has too, have no effect: %s; "+
		"take them out of the image and give them to the container, or use the config file",
		strings.Join(limitingKeys(), ", "), strings.Join(passedOver, ", "))
}

func (r reader) isInherited(name string) bool {
	value, isThere := r.ofImage[name]
	return isThere && r.has(name) && value == r.labels[name]
}

func limitingKeys() []string {
	return slices.DeleteFunc(policy.LimitKeys(), func(key string) bool { return !policy.KeyNamed(key).OnlyLimits })
}
