package policy

import (
	"net/netip"
	"strconv"
)

// A Type describes a key's values to a shell and to an editor. Only the key's parser decides.
type Type struct {
	// Examples has at least one value, and the first is never the default.
	Examples []string
	// Words are offered by a shell. With IsChoice they are all the values that there are.
	Words    []string
	IsChoice bool
	// IsSwitch is set if a flag needs no value.
	IsSwitch bool
	// IsName is set for any text, so that each member of a config file's list is one value, commas and all.
	IsName bool
	// Extensions are set for the path of a file of the host.
	Extensions []string
	// Pattern, if set, is a regular expression that each value matches.
	Pattern string
	// Least and Most bound a value that is written as a bare number. If they are equal, none is.
	Least, Most int64
}

type typeOf[T any] struct {
	Type
	parse func(string) (T, error)
}

const numberPattern = `([0-9]+(\.[0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?\s*`

var (
	rateType      = typeOf[Rate]{Type{Examples: []string{"100mbit", "12MB/s", "200pps"}, Pattern: numberPattern + `[A-Za-z/]+`}, ParseRate}
	sizeType      = typeOf[Size]{Type{Examples: []string{"64KiB", "50ms", "10p"}, Pattern: numberPattern + `[A-Za-zµμ]*`, Most: 1 << 53}, ParseSize}
	allowanceType = typeOf[Allowance]{Type{Examples: []string{"500GB/month", "10GiB/day", "1GB/6h", "100p/1s"}, Pattern: `[0-9.][^/]*/[^/]+`}, ParseAllowance}
	switchType    = typeOf[bool]{Type{Examples: []string{"true"}, IsSwitch: true}, ParseBool}
	prefixType    = typeOf[netip.Prefix]{Type{Examples: []string{"10.0.0.0/8", "fd00::/8"}, Pattern: `[0-9a-fA-F.:/,\s]+`}, ParsePrefix}
	protoType     = typeOf[Proto]{Type{Examples: []string{"tcp", "icmpv6", "47"}, Words: []string{"tcp", "udp", "icmp"}, Most: 255}, ParseProto}
	portType      = typeOf[PortRange]{Type{Examples: []string{"443", "8000-8100"}, Pattern: `[0-9A-Za-z:,\s-]+`, Most: 1<<16 - 1}, ParsePortRange}
	macType       = typeOf[MAC]{Type{Examples: []string{"02:00:5e:10:00:01"}, Pattern: `[0-9a-fA-F.:,\s-]+`}, parseMAC}

	rateOrPercentType = typeOf[Rate]{Type{Examples: rateType.Examples, Pattern: numberPattern + `([A-Za-z/]+|%)`}, parseRateOrPercent}

	overQuotaType = typeOf[OverQuota]{Type{
		Examples: []string{"1mbit", "count"}, Words: []string{"block", "count"}, Pattern: `block|count|` + rateType.Pattern,
	}, ParseOverQuota}
	perType = typeOf[Per]{Type{
		Examples: []string{"src", "src/24,64"}, Words: []string{"flow", "src", "dst", "src-mac", "dst-mac"}, Pattern: `flow|(src|dst)(-mac|/[0-9]+(, */?[0-9]+)?)?`,
	}, parsePer}
	overheadType = typeOf[Overhead]{Type{
		Examples: []string{"docsis", "44,atm", "18,mpu=64"}, Words: OverheadNames(), Pattern: `[A-Za-z0-9=, +-]+`, Least: -64, Most: 256,
	}, parseOverhead}
	dscpType = typeOf[DSCP]{Type{
		Examples: []string{"ef", "8"}, Words: []string{"ef", "af41", "af31", "af21", "af11", "cs1", "le"}, Most: int64(len(dscpNames) - 1),
	}, parseDSCP}
	markType = typeOf[Mark]{Type{
		Examples: []string{"7", "0x10/0xf0"}, Pattern: `(0[xX][0-9a-fA-F]+|[0-9]+)(/(0[xX][0-9a-fA-F]+|[0-9]+))?`, Most: 1<<32 - 1,
	}, parseMark}
)

func numberType[T any](parse func(string) (T, error), least, most int64) typeOf[T] {
	return typeOf[T]{Type{Examples: []string{strconv.FormatInt(most, 10)}, Pattern: `[0-9]+(\.0*)?`, Least: least, Most: most}, parse}
}

func choiceType[T any](parse func(string) (T, error), words ...string) typeOf[T] {
	return typeOf[T]{Type{Examples: words[:1], Words: words, IsChoice: true}, parse}
}

func textType[T any](parse func(string) (T, error), examples ...string) typeOf[T] {
	return typeOf[T]{Type{Examples: examples}, parse}
}

func nameType[T any](parse func(string) (T, error), examples ...string) typeOf[T] {
	return typeOf[T]{Type{Examples: examples, IsName: true, Most: 1 << 53}, parse}
}

func fileType(example string, extensions ...string) typeOf[string] {
	return typeOf[string]{Type{Examples: []string{example}, Extensions: extensions}, parseFileName}
}

const fewestFlows, mostFlows = 256, 1 << 24

func parseMaxFlows(text string) (uint32, error) {
	count, err := parseWhole(text)
	if err != nil || count < fewestFlows || count > mostFlows {
		return 0, refuse(text, "is not a size for the flow table: write a whole number from %d to %d", fewestFlows, mostFlows)
	}
	return uint32(count), nil
}
