package config_test

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/policy"
)

const examples = "../../testdata/config/"

func read(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(data)
}

func exampleNames(t testing.TB) []string {
	t.Helper()
	names, err := filepath.Glob(examples + "*.*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	return names
}

// parse returns a file's entries without their lines.
func parse(t testing.TB, text string) []config.Entry {
	t.Helper()
	file, err := config.Parse("f", []byte(text))
	require.NoError(t, err)
	for i := range file.Entries {
		file.Entries[i].Line = 0
	}
	return file.Entries
}

// oneEntry is a file with one entry, on line 3, for eth0.
func oneEntry(keys string) string { return "version: 1\nlimits:\n- {target: eth0, " + keys + "}\n" }

func TestLoad(t *testing.T) {
	file, err := config.Load(examples+"host.yaml", nil)
	require.NoError(t, err)
	path, err := filepath.Abs(examples + "host.yaml")
	require.NoError(t, err)
	mbit := func(n uint64) policy.Bucket { return policy.Bucket{Rate: policy.Rate{PerSecond: n * 1e6}} }
	assert.Contains(t, string(file.Text), "version: 1")
	file.Text = nil
	assert.Equal(t, &config.File{Name: examples + "host.yaml", Path: path, Entries: []config.Entry{{
		Target: policy.Target{Interface: "eth0"},
		Line:   7,
		Limit: policy.Limit{
			Buckets: policy.Buckets{Shared: mbit(100), Flow: mbit(20), Per: policy.Per{Key: policy.PerDst, Bits4: 32, Bits6: 64}},
			Rules: []policy.Rule{
				{Name: "lan", Exempt: true, Match: policy.Match{
					Dst: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")},
				}},
				{Name: "backup", Buckets: policy.Buckets{Shared: mbit(10)}, Match: policy.Match{
					Proto: []policy.Proto{6}, Dport: []policy.PortRange{{First: 873, Last: 873}, {First: 8000, Last: 8100}},
				}},
			},
		},
	}}}, file)
}

func TestLoadFromStdin(t *testing.T) {
	file, err := config.Load("-", strings.NewReader(oneEntry("ingress: true, optional: true")))
	require.NoError(t, err)
	assert.Contains(t, string(file.Text), "version: 1")
	file.Text = nil
	assert.Equal(t, &config.File{Name: "-", Path: "-", Entries: []config.Entry{
		{Target: policy.Target{Interface: "eth0"}, Direction: policy.Ingress, Optional: true, Line: 3},
	}}, file)
}

func TestLoadFailures(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := config.Load("a\nb", nil)
	require.EqualError(t, err, `"a\nb": cannot read the config file: no such file or directory`)
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = config.Load(".", nil)
	require.EqualError(t, err, ".: cannot read the config file: is a directory")
	_, err = config.Load("/dev/zero", nil)
	require.ErrorContains(t, err, "/dev/zero: the file is larger than 4 MiB")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			require.NoError(t, err)
			return encoded
		}
	}
	want := parse(t, read(t, examples+"host.yaml"))
	for name, save := range map[string]func(string) string{
		"as it is":          strings.Clone,
		"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
		"trailing spaces":   strings.NewReplacer("\n", "  \n").Replace,
		"no final newline":  strings.TrimSpace,
		"byte-order mark":   func(s string) string { return "\ufeff" + s },
		"document markers":  func(s string) string { return "---\n" + s + "...\n---\n" },
		"UTF-16, little":    utf16(unicode.LittleEndian),
		"UTF-16, big":       utf16(unicode.BigEndian),
		"other units":       strings.NewReplacer("100mbit", "100 Mbit/s", "20mbit", "2.5MB/s", "10mbit", "10M").Replace,
		"quoted scalars":    strings.NewReplacer("873", `"873"`, "true", `"true"`, ": 1\n", ": '1'\n").Replace,
		"exactly the limit": func(s string) string { return s + strings.Repeat(" ", 4<<20-len(s)) },
	} {
		for _, example := range []string{"host.yaml", "host.json"} {
			t.Run(name+"/"+example, func(t *testing.T) { assert.Equal(t, want, parse(t, save(read(t, examples+example)))) })
		}
	}
}

func TestJSONAsProgramsWriteIt(t *testing.T) {
	want := parse(t, oneEntry("rate: 1MB/s"))
	assert.Equal(t, want, parse(t, `{"limits":[{"rate":"1MB\/s","burst":null,"rules":null,"target":"\u0065th0"}],"version":1.0}`))
	assert.Equal(t, want, parse(t, "\t"+`{"version": 1, "limits": [{"target": "eth0", "rate": "1MB/s"}]}`+"\n\t\n"))
	entries := parse(t, `{"version": 1, "limits": {"target": "eth0", "rules": {"name": "r", "cgroup": "a\\/b"}}}`)
	assert.Equal(t, `/a\/b`, entries[0].Limit.Rules[0].Cgroup)
}

func TestWholeNumbersMayEndInZeros(t *testing.T) {
	const text = `{"version": 1, "limits": [{"target": "eth0", "rate": "1mbit", "overhead": 44.0, "rules": [{"name": "r", "dport": [80.0, 443.0], "dscp": 8.0, "mark": 7.0}]}]}`
	assert.Equal(t, parse(t, strings.ReplaceAll(text, ".0", "")), parse(t, text))
}

func TestSpellingsOfOneEntry(t *testing.T) {
	rule := func(keys string) string { return "rules: [{name: r, " + keys + "}]" }
	for typed, plain := range map[string]string{
		"ingress: yes, optional: On, observe: TRUE": "ingress: true, optional: true, observe: true",
		"ingress: no, rate: none, mode: ~":          "rules: []",
		"burst: 010, queue: 1e6, rate: 1mbit":       "rate: 1mbit, burst: 10B, queue: 1MB",
		"rules: {name: r, dport: 80}":               rule("dport: [80]"),
		rule("dport: 010, mark: 0x10"):              rule("dport: 10, mark: 16"),
		rule(`dport: "80, 443"`):                    rule("dport: [80, 443]"),
		rule("sport: &p [1, 2], dport: [*p, 3]"):    rule("sport: [1, 2], dport: [1, 2, 3]"),
		rule("dport: 20:21"):                        rule("dport: 20-21"), // a number in base 60 to YAML 1.1

		"rate: 1mbit, <<: [{rate: 2mbit, burst: 1s}, {burst: 2s, <<: {queue: 3s}}]": "rate: 1mbit, burst: 1s, queue: 3s",
	} {
		assert.Equal(t, parse(t, oneEntry(plain)), parse(t, oneEntry(typed)), typed)
	}
}

func TestAnchorsUnderExtensionKeys(t *testing.T) {
	entries := parse(t, read(t, examples+"gateway.yaml"))
	require.Len(t, entries, 2)
	for _, entry := range entries {
		assert.Equal(t, "wg*", entry.Target.String())
		assert.Equal(t, uint32(65536), entry.Limit.MaxFlows)
	}
	assert.Len(t, entries[0].Limit.Rules[0].Src, 2)
	assert.Equal(t, entries[0].Limit.Rules[0].Src, entries[1].Limit.Rules[0].Dst)
}

func TestNoLimits(t *testing.T) {
	assert.Empty(t, parse(t, "version: 1\nlimits: []"))
	assert.Empty(t, parse(t, "version: 1\nlimits:\n# - target: eth0\n"))
}

func requireWritesBack(t testing.TB, entries []config.Entry) {
	t.Helper()
	for _, write := range []func(io.Writer, []config.Entry) error{config.Write, config.WriteJSON} {
		var out bytes.Buffer
		require.NoError(t, write(&out, entries))
		require.Equal(t, entries, parse(t, out.String()))
	}
}

func TestWrittenForm(t *testing.T) {
	entries := parse(t, oneEntry(`ingress: on, max-flows: "256", rules: {name: 007, dst: "::/0", dport: 80, mark: 16}`))
	var out bytes.Buffer
	require.NoError(t, config.Write(&out, entries))
	assert.Equal(t, `version: 1
limits:
  - target: eth0
    ingress: true
    max-flows: 256
    rules:
      - name: "007"
        dst: ['::/0']
        dport: [80]
        mark: "0x10"
`, out.String())
	out.Reset()
	require.NoError(t, config.WriteJSON(&out, entries))
	assert.JSONEq(t, `{"version": 1, "limits": [{"target": "eth0", "ingress": true, "max-flows": 256,
		"rules": [{"name": "007", "dst": ["::/0"], "dport": [80], "mark": "0x10"}]}]}`, out.String())
}

func TestNamesThatYAMLReadsOtherwiseWriteBack(t *testing.T) {
	requireWritesBack(t, nil)
	for _, name := range []string{"null", "no", "1e3", "-", "---", "none"} {
		requireWritesBack(t, parse(t, oneEntry(fmt.Sprintf("rules: [{name: %q, cgroup: '/a #b: c'}]", name))))
	}
	for _, target := range []string{"*", "<<", "~", "#", "[ab]", "é\"", "&a"} {
		requireWritesBack(t, parse(t, fmt.Sprintf("{version: 1, limits: [{target: %q}]}", target)))
	}
}

// manyRules is a file with 16 prefixes in each rule.
func manyRules(count int) string {
	var text strings.Builder
	text.WriteString("version: 1\nlimits:\n- target: eth0\n  rules:\n")
	for i := range count {
		fmt.Fprintf(&text, "  - name: r%d\n    rate: 1mbit\n    dst:\n", i)
		for j := range 16 {
			fmt.Fprintf(&text, "    - 2001:db8:%x:%x::/64\n", i, j)
		}
	}
	return text.String()
}

func TestTheMostRules(t *testing.T) {
	entries := parse(t, manyRules(policy.MaxRules))
	require.Len(t, entries[0].Limit.Rules, policy.MaxRules)
	requireWritesBack(t, entries)
	_, err := config.Parse("f", []byte(manyRules(policy.MaxRules+1)))
	require.ErrorContains(t, err, "f:4: eth0: rules number 1025, and the most is 1024")
}

func BenchmarkParse(b *testing.B) {
	for _, count := range []int{100, policy.MaxRules} {
		text := manyRules(count)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				parse(b, text)
			}
		})
	}
}
