package maps

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nettb/nettb/bpf"
)

// layouts holds the layout of each pinned map in this build. A change to a map's key or value, or
// to what a member means, needs a new number here and a reader of the old one, as in layout1.go.
//
// The two maps of totals have never changed. An upgrade shares them between the old program and
// the new, which is what keeps the totals exact under load.
var layouts = map[string]int{
	bpf.NettbMapPolicy:      3,
	bpf.NettbMapCommon:      3,
	bpf.NettbMapFlows:       3,
	bpf.NettbMapFlowSets:    3,
	bpf.NettbMapAddresses:   3,
	bpf.NettbMapAddressSets: 3,
	bpf.NettbMapSpares:      3,
	bpf.NettbMapRulePools:   3,
	bpf.NettbMapTotals:      1,
	bpf.NettbMapRuleTotals:  1,
}

// tableParts are the maps that come with the flows from their layout 3 on.
var tableParts = []string{bpf.NettbMapFlowSets, bpf.NettbMapAddressSets, bpf.NettbMapSpares}

// pinName is the file in which a map is pinned: "flows-2", or for layout 1 just "flows".
func pinName(name string, layout int) string {
	switch {
	case layout > 1:
		return name + "-" + strconv.Itoa(layout)
	case name == bpf.NettbMapAddresses:
		return "peers"
	default:
		return name
	}
}

// pinnedLayout finds a map's layout among the files of a folder. With no file for it, the answer
// is this build's layout, whose pin is then found missing.
func pinnedLayout(name string, files []string) (int, error) {
	for layout := layouts[name]; layout >= 1; layout-- {
		if slices.Contains(files, pinName(name, layout)) {
			return layout, nil
		}
	}
	for _, file := range files {
		if layout, isNumbered := strings.CutPrefix(file, name+"-"); isNumbered {
			return 0, fmt.Errorf("map %s has layout %s, and this nettb knows none after %d; use a newer nettb, or clear the limit",
				name, layout, layouts[name])
		}
	}
	return layouts[name], nil
}
