package policy_test

import (
	"encoding"
	"math"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/policy"
)

func unmarshalText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var value T
	err := P(&value).UnmarshalText([]byte(text))
	return value, err
}

func TestPrefixes(t *testing.T) {
	assertSpellings(t, policy.ParsePrefix, map[netip.Prefix][]string{
		netip.MustParsePrefix("10.0.0.0/8"):   {"10.0.0.0/8", "10.1.2.3/8", "10.0.0.0/255.0.0.0", "::ffff:10.0.0.0/104"},
		netip.MustParsePrefix("192.0.2.7/32"): {"192.0.2.7/32", "192.0.2.7", "192.0.2.7/255.255.255.255", "::ffff:192.0.2.7"},
		netip.MustParsePrefix("fd00::1/128"):  {"fd00::1/128", "FD00:0::1"},
		netip.MustParsePrefix("::/0"):         {"::/0", "::/::", "::ffff:1.2.3.4/0"},
	})
	assertRefusals(t, policy.ParsePrefix, map[string][]string{
		"is not an address or a prefix":         {"", "example.com", "10.0.0.0/33", "10/8", "010.0.0.1", "fe80::1%eth0", "10.0.0.0/ffff::", "10.0.0.0/"},
		"has a wildcard mask, or one with gaps": {"10.0.0.0/0.255.255.255", "10.0.0.0/255.0.255.0", "10.0.0.1/0.0.0.0"},
	})
}

func TestProtocols(t *testing.T) {
	assertSpellings(t, policy.ParseProto, map[policy.Proto][]string{
		1: {"icmp"}, 6: {"tcp", "TCP", "6"}, 17: {"udp"}, 33: {"dccp"}, 47: {"gre"}, 50: {"esp"},
		58: {"icmpv6", "ipv6-icmp"}, 132: {"sctp"}, 136: {"udplite"}, 253: {"253"},
	})
	assertRefusals(t, policy.ParseProto, map[string][]string{"is not a protocol": {"", "256", "http", "-1"}})
}

func TestPortRanges(t *testing.T) {
	assertSpellings(t, policy.ParsePortRange, map[policy.PortRange][]string{
		{First: 80, Last: 80}:     {"80", "080", "80-80", "http", "HTTP"},
		{First: 53, Last: 53}:     {"53", "domain", "dns"},
		{First: 22, Last: 443}:    {"22-443", "ssh-https", "ssh:443"},
		{First: 8000, Last: 8100}: {"8000-8100", "8000:8100", "8000 - 8100"},
		{First: 0, Last: 65535}:   {"0-65535"},
	})
	assertRefusals(t, policy.ParsePortRange, map[string][]string{
		"is not a port":               {"", "65536", "no-such-service", "+80", "80-", "-80", "1-2-3", "0x50"},
		"runs backwards: write 80-90": {"90-80"},
	})
}

func TestMarks(t *testing.T) {
	assertSpellings(t, unmarshalText[policy.Mark], map[policy.Mark][]string{
		{}:                               {"none"},
		{Value: 0, Mask: math.MaxUint32}: {"0x0", "0"},
		{Value: 7, Mask: math.MaxUint32}: {"0x7", "7", "0x00000007"},
		{Value: 0x10, Mask: 0xf0}:        {"0x10/0xf0", "16/240", "0X10/0XF0"},
	})
	assertRefusals(t, unmarshalText[policy.Mark], map[string][]string{
		"is not a mark":                {"", "010", "0x100000000", "ff", "1/", "-1"},
		"has a mask of 0":              {"0/0"},
		"write 0x10/0xf0 or 0x11/0xf1": {"0x11/0xf0"},
	})
}

func TestGroupings(t *testing.T) {
	assertSpellings(t, unmarshalText[policy.Per], map[policy.Per][]string{
		{}:                    {"none"},
		{Key: policy.PerFlow}: {"flow"},
		{Key: policy.PerSrc, Bits4: 32, Bits6: 128}: {"src", "SRC", "src/32,128"},
		{Key: policy.PerSrc, Bits4: 24, Bits6: 128}: {"src/24"},
		{Key: policy.PerDst, Bits4: 24, Bits6: 64}:  {"dst/24,64", "dst/24, /64"},
	})
	assertRefusals(t, unmarshalText[policy.Per], map[string][]string{
		"is not a grouping": {"host", "flow/24", "src/", "src,dst"},
		"as in src/32,64":   {"src/64", "src/24,129", "src/280"},
	})
}

func TestModesAndDirections(t *testing.T) {
	assertSpellings(t, unmarshalText[policy.Mode], map[policy.Mode][]string{
		policy.Auto: {"auto", "none"}, policy.Police: {"police"}, policy.Shape: {"shape", "Shape"}, policy.Leaky: {"leaky"},
	})
	assertRefusals(t, unmarshalText[policy.Mode], map[string][]string{"write auto, police, shape or leaky": {"drop", ""}})
	assertSpellings(t, unmarshalText[policy.Direction], map[policy.Direction][]string{
		policy.Egress: {"egress"}, policy.Ingress: {"ingress"},
	})
	assertRefusals(t, unmarshalText[policy.Direction], map[string][]string{"write egress or ingress": {"up"}})
}

func TestCgroups(t *testing.T) {
	parse := func(text string) (string, error) {
		var rule policy.Rule
		err := rule.Set("cgroup", text)
		return rule.Cgroup, err
	}
	for _, text := range []string{"a.slice/b.service", "/a.slice//b.service/", "/sys/fs/cgroup/a.slice/b.service"} {
		got, err := parse(text)
		assert.NoError(t, err)
		assert.Equal(t, "/a.slice/b.service", got)
	}
	assertRefusals(t, parse, map[string][]string{
		"is the root cgroup": {"/", ".", "/sys/fs/cgroup/"},
		"is not a cgroup":    {"../etc", "a/../b", "a\nb", "a /"},
	})
}

func TestTargets(t *testing.T) {
	assertSpellings(t, policy.ParseTarget, map[policy.Target][]string{
		{Interface: "eth0"}:                                     {"eth0"},
		{Interface: "enx0123456789ab"}:                          {"enx0123456789ab"},
		{Interface: "wg*"}:                                      {"wg*"},
		{Kind: policy.Netns, Owner: "a", Interface: "eth0.7"}:   {"netns:a/eth0.7"},
		{Kind: policy.Pid, Owner: "12", Interface: "eth0"}:      {"pid:12/eth0", "pid:012/eth0"},
		{Kind: policy.Container, Owner: "web"}:                  {"container:web"},
		{Kind: policy.Pod, Owner: "ns/name"}:                    {"pod:ns/name"},
		{Kind: policy.Pod, Owner: "ns/name", Interface: "net1"}: {"pod:ns/name/net1"},
	})
	assertRefusals(t, policy.ParseTarget, map[string][]string{
		"does not name an interface": {"", "..", "a/b", "eth 0", "sixteen-bytes-xx", "eth\x00", "netns:a/b/c", "netns:a/..", "pod:a/b/"},
		"write netns:NAME/eth0":      {"netns:../x", "netns:a", "netns:/eth0", "netns:a/"},
		"does not name a process":    {"pid:0/eth0", "pid:-1/eth0", "pid:self/eth0", "pid:12", "pid:99999999999/eth0"},
		"does not name a container":  {"container:", "container:../x", "container:web/eth0", "container:web*"},
		"does not name a pod":        {"pod:name", "pod:../x", "pod:ns/"},
		"is not a pattern":           {"eth[0", "a*["},
		"is not a target":            {"eth0:1", "docker:web"},
	})
}

func TestIsPattern(t *testing.T) {
	for name, want := range map[string]bool{"wg*": true, "eth?": true, "eth[01]": true, "eth0": false, "": false} {
		assert.Equal(t, want, policy.Target{Interface: name}.IsPattern(), name)
	}
}
