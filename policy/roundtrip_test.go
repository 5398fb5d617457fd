package policy_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/policy"
)

func requireReadsBack[T fmt.Stringer](t require.TestingT, value T, parse func(string) (T, error)) {
	back, err := parse(value.String())
	require.NoError(t, err)
	require.Equal(t, value, back)
}

func TestEveryValueReadsBack(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		requireReadsBack(t, bitRate(rapid.Uint64Range(1e3, 1e12).Draw(t, "bits")), policy.ParseRate)
		requireReadsBack(t, packetRate(rapid.Uint64Range(1, 1e9).Draw(t, "packets")), policy.ParseRate)

		round := rapid.SampledFrom([]uint64{1, 1e3, 1 << 10, 1e6, 1 << 30, 60e9}).Draw(t, "round")
		requireReadsBack(t, policy.Size{
			Amount: round * rapid.Uint64Max(math.MaxInt64/round).Draw(t, "amount"),
			Unit:   policy.SizeUnit(rapid.Uint8Range(1, 3).Draw(t, "unit")),
		}, policy.ParseSize)

		mask := rapid.Uint32Min(1).Draw(t, "mask")
		requireReadsBack(t, policy.Mark{Value: rapid.Uint32().Draw(t, "mark") & mask, Mask: mask}, unmarshalText[policy.Mark])
		requireReadsBack(t, policy.Proto(rapid.Uint8().Draw(t, "proto")), policy.ParseProto)
		requireReadsBack(t, policy.Per{
			Key: policy.PerDst, Bits4: rapid.Uint8Max(32).Draw(t, "bits4"), Bits6: rapid.Uint8Max(128).Draw(t, "bits6"),
		}, unmarshalText[policy.Per])
	})
}

func requireOnePrintableLine(t *testing.T, err error) {
	t.Helper()
	require.False(t, strings.ContainsFunc(err.Error(), unicode.IsControl), "%q", err)
	require.Less(t, len(err.Error()), 1200)
}

func fuzzParser[T fmt.Stringer](f *testing.F, parse func(string) (T, error), seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if value, err := parse(text); err != nil {
			requireOnePrintableLine(t, err)
		} else {
			requireReadsBack(t, value, parse)
		}
	})
}

func FuzzRate(f *testing.F) {
	fuzzParser(f, policy.ParseRate, "1.5Gbit", "12MiB/s", "50kpps", "1,5mbit", "1e3k")
}
func FuzzSize(f *testing.F) {
	fuzzParser(f, policy.ParseSize, "64KiB", "512kbit", "0.5ms", "10p", "1m")
}
func FuzzPrefix(f *testing.F)    { fuzzParser(f, policy.ParsePrefix, "10.0.0.0/8", "::ffff:1.2.3.4/100") }
func FuzzProto(f *testing.F)     { fuzzParser(f, policy.ParseProto, "tcp", "41") }
func FuzzPortRange(f *testing.F) { fuzzParser(f, policy.ParsePortRange, "80", "1-2") }
func FuzzMark(f *testing.F)      { fuzzParser(f, unmarshalText[policy.Mark], "7", "0x10/0xf0") }
func FuzzPer(f *testing.F)       { fuzzParser(f, unmarshalText[policy.Per], "flow", "src/24,64") }
func FuzzTarget(f *testing.F) {
	fuzzParser(f, policy.ParseTarget, "wg[0-9]*", "netns:a/b", "pid:1/lo", "container:c", "pod:a/b/c")
}

// FuzzRuleSet holds whatever Set accepts to both ways of reading it back.
func FuzzRuleSet(f *testing.F) {
	for _, rule := range limitFrom(f, everySetting).Rules {
		for _, setting := range rule.Settings() {
			f.Add(setting.Key, strings.Join(setting.Values, ","))
		}
	}
	f.Add("cgroup", "/sys/fs/cgroup/sys/fs/cgroup/none")
	f.Fuzz(func(t *testing.T, key, value string) {
		var rule, fromSettings, fromJSON policy.Rule
		if err := rule.Set(key, value); err != nil {
			requireOnePrintableLine(t, err)
			return
		}
		for _, setting := range rule.Settings() {
			require.NoError(t, fromSettings.Set(setting.Key, setting.Values...))
		}
		require.Equal(t, rule, fromSettings)
		stored, err := json.Marshal(rule)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(stored, &fromJSON))
		require.Equal(t, rule, fromJSON)
	})
}
