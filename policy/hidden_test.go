package policy_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/policy"
)

func TestHiddenNamesBothRules(t *testing.T) {
	limit := limitFrom(t, "; dns dport=53; lan dst=10.0.0.0/8; web dport=80; nas dst=10.1.2.3")
	assert.Equal(t, []string{
		"rule nas never matches: the earlier rule lan takes all its traffic; put it before lan, or remove it",
	}, limit.Hidden())
}

func TestHidden(t *testing.T) {
	for _, c := range []struct {
		earlier, later string
		hidden         bool
	}{
		{"dst=10.0.0.0/8", "dst=10.1.0.0/16 proto=tcp", true},
		{"dst=10.0.0.0/8 proto=tcp", "dst=10.1.0.0/16", false},
		{"dst=10.0.0.0/9", "dst=10.0.0.0/8", false},
		{"dst=10.128.0.0/9,10.0.0.0/9", "dst=10.0.0.0/8", true},
		{"dst=10.0.0.0/8,10.0.0.0/16", "dst=10.255.255.255", true},
		{"dst=10.0.0.0/8", "dst=10.0.0.1,fd00::1", false},
		{"dst=10.0.0.0/8", "src=10.0.0.1", false},
		{"dst=0.0.0.0/0", "src=10.0.0.1", true},
		{"dst=0.0.0.0/0", "dst=::/0", false},
		{"dst=10.0.0.0/8", "dst=10.0.0.1,fd00::1 src=192.0.2.1", true},
		{"dst=0.0.0.0/0,::/0", "mark=1", false}, // a frame that is not IP can carry a mark
		{"dport=1-10,11-20", "dport=5-15", true},
		{"dport=1-10,12-20", "dport=5-15", false},
		{"dport=80", "sport=80", false},
		{"proto=tcp", "dport=80", false},
		{"proto=tcp,udp,sctp,dccp,udplite", "dport=80", true},
		{"dport=80", "proto=udp dport=80", true},
		{"mark=0x10/0xf0", "mark=0x13", true},
		{"mark=0x10/0xf0", "mark=0x23", false},
		{"mark=0x10", "mark=0x10/0xf0", false},
		{"mark=0", "dport=1", false},
		{"cgroup=a.slice", "cgroup=a.slice/b", true},
		{"cgroup=a", "cgroup=ab", false},
		{"cgroup=a", "dport=1", false},
	} {
		warnings := limitFrom(t, "; a "+c.earlier+"; b "+c.later).Hidden()
		assert.Equal(t, c.hidden, len(warnings) == 1, "%s before %s", c.earlier, c.later)
	}
}

func TestRulesThatHideAnotherTogether(t *testing.T) {
	assert.Equal(t, []string{
		"rule web never matches: the earlier rules low and high together take all its traffic; put it before them, or remove it",
	}, limitFrom(t, "; low dst=10.0.0.0/9; dns dport=53; high dst=10.128.0.0/9; web dst=10.0.0.0/8 dport=80").Hidden())

	for text, isHidden := range map[string]bool{
		"a dst=0.0.0.0/0; b dst=::/0; c dport=80":                                 true,
		"a dst=0.0.0.0/0; b dst=::/0; c mark=1":                                   false,
		"a sport=0-9; b sport=10-65535; c dport=80":                               true,
		"a sport=0-9; b sport=10-65535; c proto=tcp":                              false, // a fragment has no ports
		"a mark=0/1; b mark=1/3; d mark=3/3; c dport=80":                          true,
		"a mark=0/1; b mark=1/3; c dport=80":                                      false,
		"a site=x; b site=y; c site=x,y":                                          true,
		"a from=lan*; b from=pod:shop/*; c from=lan0,pod:shop/web":                true,
		"a from=lan?; c from=lan*":                                                false,
		"a sport=1 dport=1; b sport=2 dport=2; c sport=1-2 dport=1-2":             false,
		"a sport=1 dport=1; b sport=2; d dport=2; c sport=1-2 dport=1-2":          true,
		"a cgroup=x proto=tcp; b cgroup=x/y proto=udp; c cgroup=x/y/z proto=6,17": true,
	} {
		assert.Equal(t, isHidden, len(limitFrom(t, "; "+text).Hidden()) == 1, text)
	}
}

// A probe is a packet, as the values of each matcher that accept it.
type probe map[string][]string

func (p probe) meets(rule map[string]string) bool {
	for key, value := range rule {
		if !slices.Contains(p[key], value) {
			return false
		}
	}
	return true
}

// everyProbe has a packet for each way in which the values that it names can be met together.
func everyProbe() []probe {
	with := func(probes []probe, key string, cases ...string) (all []probe) {
		for _, p := range probes {
			for _, accepting := range cases {
				all = append(all, maps.Clone(p))
				all[len(all)-1][key] = strings.Fields(accepting)
			}
		}
		return all
	}
	ip := with([]probe{{}}, "dst", "0.0.0.0/0 0.0.0.0/1", "0.0.0.0/0 128.0.0.0/1,::/1", "::/0 128.0.0.0/1,::/1", "::/0")
	ip = with(ip, "proto", "tcp tcp,udp", "udp tcp,udp", "")
	withPorts := with(ip, "dport", "0-9", "0-9 5-65535", "5-65535 10-65535")
	all := with(slices.Concat([]probe{{}}, ip, withPorts), "mark", "0/1", "1/1 1/3", "0/1 2/2", "1/1 2/2")
	return with(with(all, "site", "a a,b", "b a,b", ""), "cgroup", "x", "x x/y", "")
}

func TestARuleIsHiddenExactlyIfNoPacketGetsToIt(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	probes := everyProbe()
	matcher := rapid.Custom(func(t *rapid.T) [2]string {
		p := rapid.SampledFrom(probes).Draw(t, "probe")
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(key string) bool { return len(p[key]) == 0 })
		key := rapid.SampledFrom(keys).Draw(t, "key")
		return [2]string{key, rapid.SampledFrom(p[key]).Draw(t, "value")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var want, got []string
		left := slices.Clone(probes)
		for i, matchers := range rapid.SliceOfN(rapid.SliceOfN(matcher, 1, 3), 8, 24).Draw(t, "rules") {
			name, rule, before := fmt.Sprint("r", i), map[string]string{}, len(left)
			text += "; " + name
			for _, m := range matchers {
				rule[m[0]], text = m[1], text+" "+m[0]+"="+m[1]
			}
			if left = slices.DeleteFunc(left, func(p probe) bool { return p.meets(rule) }); len(left) == before {
				want = append(want, name)
			}
		}
		for _, warning := range limitFrom(t, text).Hidden() {
			got = append(got, strings.Fields(warning)[1])
		}
		require.Equal(t, want, got, text)
	})
}

func TestAThousandRulesHideOne(t *testing.T) {
	var text strings.Builder
	for i := range policy.MaxRules - 1 {
		fmt.Fprintf(&text, "; r%d sport=%d dport=%d", i, i/33, i%33)
	}
	assert.Empty(t, limitFrom(t, text.String()+"; last sport=0-30 dport=0-33").Hidden())
	warnings := limitFrom(t, text.String()+"; last sport=0-30 dport=0-32").Hidden()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "rules r0, r1, r2 and 1020 more together")
}

// puzzle has marks that are the clauses of a hard formula, or else lists that overlap at random.
func puzzle(ofMarks bool) (limit policy.Limit) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range policy.MaxRules {
		rule := policy.Rule{Name: fmt.Sprint("r", i)}
		for _, bit := range random.Perm(32)[:5] {
			if ofMarks {
				rule.Mark.Mask |= 1 << bit
			}
		}
		rule.Mark.Value = random.Uint32() & rule.Mark.Mask
		for range 8 {
			if a, b := uint16(random.UintN(63000)), uint16(random.UintN(63000)); !ofMarks {
				rule.Sport, rule.Dport = append(rule.Sport, policy.PortRange{First: a, Last: a + 2500}), append(rule.Dport, policy.PortRange{First: b, Last: b + 2500})
			}
		}
		limit.Rules = append(limit.Rules, rule)
	}
	return limit
}

func TestAPuzzleEndsAndLeavesPlainCasesTheirWarning(t *testing.T) {
	for _, ofMarks := range []bool{true, false} {
		limit := puzzle(ofMarks)
		limit.Rules[policy.MaxRules-1].Match = limit.Rules[0].Match
		assert.Contains(t, limit.Hidden(), "rule r1023 never matches: the earlier rule r0 takes all its traffic; put it before r0, or remove it")
	}
}

func BenchmarkHiddenAmongTheMostRules(b *testing.B) {
	for name, limit := range map[string]policy.Limit{"apart": largestLimit(), "marks": puzzle(true), "ports": puzzle(false)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				limit.Hidden()
			}
		})
	}
}
