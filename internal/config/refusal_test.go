package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config"
)

const (
	entryStart = "version: 1\nlimits:\n- target: eth0\n"  // goes on at line 4
	ruleStart  = entryStart + "  rules:\n  - name: web\n" // goes on at line 6
)

func assertRefused(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		_, err := config.Parse("f", []byte(text))
		assert.ErrorContains(t, err, want, "%.300s", text)
	}
}

func TestRefusedDocuments(t *testing.T) {
	assertRefused(t, map[string]string{
		"":                            "f:1: the file is empty",
		"# nothing\n---\n":            "f:1: the file is empty",
		"version: 1: 2":               "f:1: not YAML or JSON",
		"version:\u00a01\nlimits: []": "the file has no-break spaces",
		"limits: []":                  "f:1: version is missing",
		"version: 1":                  "f:1: limits is missing",
		"new: 1\nversion: 2":          "f:2: version 2 is not known: this nettb reads version 1",
		"- target: eth0":              "f:1: expected the keys of a config file",
		"version: 1\nlimits: eth0":    "f:2: expected an entry",

		entryStart + "---\n" + entryStart:   "f:4: a second document starts here",
		entryStart + "\trate: 1mbit":        "indent with spaces",
		entryStart + "# caf\xe9 au lait\n":  "save the file as UTF-8",
		entryStart + "- target: *":          "f:4: not YAML or JSON (did not find expected alphabetic or numeric character): quote",
		entryStart + "  rate: *fast":        "unknown anchor 'fast' referenced): define it",
		entryStart + "  rate: !env RATE":    "f:4: !env is a YAML tag",
		ruleStart + "    dst: ! 10.0.0.0/8": "f:6: nettb has no negation",
		ruleStart + "    dst: fd00::\n":     "f:6: not YAML or JSON",
		ruleStart + "    dport: [1, 2\n":    "f:6: not YAML or JSON",
	})
}

func TestWhatWasPastedWithAFileIsNamed(t *testing.T) {
	const fence, comment = "this line is a Markdown fence", "// and /* start no comment"
	assertRefused(t, map[string]string{
		"```yaml\n" + entryStart + "```\n":                 "f:1: " + fence,
		"Try this:\r\n\r\n~~~\r\n" + entryStart + "~~~":    "f:3: " + fence,
		entryStart + "```\n":                               "f:4: " + fence,
		"// uplink\n" + entryStart:                         "f:1: " + comment,
		entryStart + "  rate: 1mbit // for now\n":          "f:4: " + comment,
		ruleStart + "    cgroup: a.slice // the job\n":     "f:6: " + comment,
		"{\n// none yet\n\"version\": 1, \"limits\": []}":  "f:2: " + comment,
		"{\"version\": 1, /* none\nyet */ \"limits\": []}": "f:1: " + comment,
		"# see // here\n" + entryStart + "  rate: fast":    "f:5: rate fast is not a rate",
		"x-note: a // b\n" + entryStart + "  rate: fast":   "f:5: rate fast is not a rate",
	})
}

func TestRefusedKeys(t *testing.T) {
	assertRefused(t, map[string]string{
		"version: 1\nlimit: []":              "f:2: unknown key limit: did you mean limits?",
		"version: 1\ntarget: eth0":           "f:2: unknown key target: it belongs in an entry of limits",
		entryStart + "  flow_rate: 1mbit":    "f:4: unknown key flow_rate: did you mean flow-rate?",
		entryStart + "  flowRate: 1mbit":     "did you mean flow-rate?",
		entryStart + "  --rate: 1mbit":       "did you mean rate?",
		entryStart + "  brust: 1MB":          "did you mean burst?",
		entryStart + "  direction: ingress":  "did you mean ingress?",
		entryStart + "  dport: 80":           "f:4: unknown key dport: it belongs in a rule, not in an entry of limits",
		entryStart + "  x-note: hello":       "f:4: unknown key x-note: the keys in an entry of limits are target, ingress,",
		entryStart + `  "\e[2J": 1`:          `f:4: unknown key "\x1b[2J"`,
		entryStart + "  [a]: 1":              "f:4: a key must be a word",
		entryStart + "  <<: 1":               "f:4: expected an entry",
		entryStart + "  target: eth1":        `f:4: key target is repeated (first on line 3): start each entry and each rule with "- "`,
		entryStart + "  <<: {}\n  <<: {}":    "f:5: key << is repeated (first on line 4): merge several",
		entryStart + "- rate: 1mbit":         "f:4: target is missing",
		entryStart + "  rules: [{dport: 1}]": "f:4: name is missing",
		entryStart + "  rules: {name: ''}":   "f:4: name is missing",
		ruleStart + "    port: 80":           "f:6: unknown key port: did you mean dport?",
		oneEntry("per: src/24,64"):           "f:3: unknown key 64: inside braces a comma ends a value",
		oneEntry("rate:1mbit"):               "f:3: unknown key rate:1mbit: put a space after the colon",

		`{"version": 1, "limits": [], "limits": []}`: "f:1: key limits is repeated",
	})
}

func TestRefusedValues(t *testing.T) {
	assertRefused(t, map[string]string{
		entryStart + "  rate: 100mbps":        "f:4: rate 100mbps is ambiguous: write 100mbit (bits) or 100MB/s (bytes)",
		entryStart + "  rate: 1e6":            "f:4: rate 1e6 has no unit",
		entryStart + "  rate:":                `f:4: rate "" is empty`,
		entryStart + "  rate: [1mbit, 2mbit]": "f:4: rate 1mbit,2mbit is a list",
		entryStart + "  rate: {up: 1mbit}":    "f:4: rate holds keys where a value belongs",
		entryStart + "  ingress: both":        "f:4: ingress both is neither true nor false",
		entryStart + "- target: [a, b]":       "f:4: target is a list",
		entryStart + "- target: netns:../x":   "f:4: target netns:../x does not name a namespace",
		entryStart + "- target: eth0":         "f:4: eth0 already has an egress entry on line 3",
		entryStart + "  per: src\n  burst: 1": "f:5: eth0: burst 1B has no rate",
		ruleStart + "    mark: 010":           "f:6: mark 010 is not a mark",
		ruleStart + "    exempt: true":        "f:5: eth0: rule web has no matcher",
		ruleStart + "  - name: web":           "f:6: rule web is already on line 5",

		ruleStart + "    dport: 1\n    dst: []":                      `f:7: dst "" is empty`,
		ruleStart + "    dport: 1\n    dst:\n#   - ::1":              `f:7: dst "" is empty`,
		ruleStart + "    dport:\n    - 1\n    - shh\n    - 3":        "f:8: dport shh is not a port",
		ruleStart + "    dport: 1\n    exempt: yes\n    rate: 1mbit": "f:8: eth0: rule web: rate 1mbit has no effect on an exempt rule",
	})
}

func TestRefusedExpansion(t *testing.T) {
	doubling := func(first, next string) string {
		text := "version: 1\nlimits: []\nx-0: &a0 " + first + "\n"
		for i := range 100 {
			text += fmt.Sprintf("x-%d: &a%[1]d "+next+"\n", i+1, i)
		}
		return text
	}
	const tooLarge = "aliases expand the file beyond 4 MiB"
	assertRefused(t, map[string]string{
		doubling("[]", "[*a%[2]d, *a%[2]d]"):       tooLarge,
		doubling("{}", "{<<: [*a%[2]d, *a%[2]d]}"): tooLarge,
		"version: 1\nlimits: &a [*a]":              "f:2: alias *a is inside its own anchor",
		"&a {version: 1, limits: [], <<: *a}":      "f:1: alias *a is inside its own anchor",
		strings.Repeat("[", 1<<20):                 "exceeded max depth",
		strings.Repeat("#", 4<<20+1):               "f: the file is larger than 4 MiB",

		"x-a: &a " + strings.Repeat("a", 1<<20) + "\nx-b: [*a, *a, *a, *a]": "f:2: " + tooLarge,
	})
}

// FuzzParse holds a refusal to one printable line, and anything else to writing back.
func FuzzParse(f *testing.F) {
	for _, name := range exampleNames(f) {
		f.Add(read(f, name))
	}
	f.Add(oneEntry("<<: [&a {rate: 1mbit}, *a], rules: {name: r, cgroup: !!str a}"))
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := config.Parse("f", []byte(text)); err != nil {
			require.Regexp(t, `^f(:[1-9]\d*)?: \PC+$`, err.Error())
			return
		}
		requireWritesBack(t, parse(t, text))
	})
}
