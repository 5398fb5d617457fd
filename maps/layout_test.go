package maps

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/bpf"
)

// Once a layout is released, its line here never changes. Give the map a new number in layout.go,
// with a reader for the old one, and add a line.
var fingerprints = map[string]string{
	"policy-2":            "7f2c39451ae4",
	"common-2":            "2d0e67011572",
	"flows-2":             "7fc4e22535d4",
	"addresses-2":         "57007651cd06",
	"rule_pools-2":        "4836532ed9d2",
	"policy-3":            "eb63d2b34c1d",
	"common-3":            "67d6c38843c7",
	"flows-3":             "a635cd1daa4c",
	"rule_pools-3":        "9cb59f9a448a",
	"flow_sets-3":         "a2b90c885b2e",
	"addresses-3":         "51c52d46c836",
	"address_sets-3":      "a2b90c885b2e",
	"spares-3":            "6adbb17b9f75",
	"meters":              "609715708e22",
	"calendar":            "149f71500e30",
	"subscriber_head":     "78c257cbc9ca",
	"subscriber_owners":   "d264c57fca4b",
	"subscriber_pages":    "e8173043dd16",
	"subscriber_boosts":   "1f68cc27bc2f",
	"arrivals-2":          "4c4ab884c192",
	"parent_rows":         "e98270413cda",
	"parent_pages":        "770df57fa011",
	"latency/head":        "732bbb3275fe",
	"latency/connections": "f3ea68a107e4",
	"latency/totals":      "a38ec72878fa",
	"latency/report":      "cc31b3ee8f1e",
	"latency/round_trips": "f31a78506211",
	"totals":              "ae064c1c53c0",
	"rule_totals":         "f99dd85933fc",
}

func TestPinnedStructsChangeOnlyWithTheirLayout(t *testing.T) {
	spec, err := bpf.LoadNettb()
	require.NoError(t, err)
	check := func(pin string, m *ebpf.MapSpec, value btf.Type) {
		text := fmt.Sprintln(m.Type, describe(m.Key), describe(value))
		assert.Equal(t, fingerprints[pin], fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))), "map %s is now %s", pin, text)
	}
	all := maps.Clone(layouts)
	maps.Copy(all, arrivalsLayouts)
	maps.Copy(all, quotaLayouts)
	maps.Copy(all, subscriberLayouts)
	maps.Copy(all, parentLayouts)
	all[bpf.NettbMapSubscriberBoosts] = boostsLayout
	for name, layout := range all {
		m := spec.Maps[name]
		value := m.Value
		if inner := map[string]string{bpf.NettbMapPolicy: "params", bpf.NettbMapSubscriberPages: "subscriber", bpf.NettbMapParentPages: "parent"}[name]; inner != "" {
			value, err = spec.Types.AnyTypeByName(inner)
			require.NoError(t, err)
		}
		check(pinName(name, layout), m, value)
	}
	spec, err = bpf.LoadLatency()
	require.NoError(t, err)
	for name, layout := range latencyLayouts {
		check("latency/"+pinName(name, layout), spec.Maps[name], spec.Maps[name].Value)
	}
}

// renamed has the name that a member had when its layout was fingerprinted.
var renamed = map[string]string{
	"clock.gso_room": "stretch", "grouping.id": "owner", "address_key.grouping": "slot",
	"subscriber.flags": "blocks", "address.pad": "lane_kept_ns",
}

// storedName takes a union, which gives one word a name for each use, for its first member.
func storedName(of *btf.Struct, member btf.Member) string {
	if union, isUnion := member.Type.(*btf.Union); isUnion {
		member = union.Members[0]
	}
	return cmp.Or(renamed[of.Name+"."+member.Name], member.Name)
}

// describe spells out a type: every member's name, place and size, and every enum's values.
func describe(of btf.Type) string {
	var parts []string
	switch typed := btf.UnderlyingType(of).(type) {
	case *btf.Struct:
		for _, member := range typed.Members {
			parts = append(parts, fmt.Sprintf("%s@%d.%d:%s", storedName(typed, member), member.Offset, member.BitfieldSize, describe(member.Type)))
		}
	case *btf.Union:
		return describe(typed.Members[0].Type)
	case *btf.Enum:
		parts = append(parts, fmt.Sprint(typed.Values))
	case *btf.Array:
		return fmt.Sprintf("[%d]%s", typed.Nelems, describe(typed.Type))
	case *btf.Int:
		return fmt.Sprint(typed.Encoding, typed.Size)
	}
	size, _ := btf.Sizeof(of)
	return fmt.Sprintf("%d{%s}", size, strings.Join(parts, " "))
}
