package released

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// values holds each value of a JSON document under its path, such as "/targets/0/state".
type values map[string]string

// Sentences may be reworded, and these figures depend on the moment of reading.
var unsteady = []string{"reason", "mode_reason", "flow_mode_reason", "notes", "queue_delay_ns", "process", "pid"}

func (v values) add(at string, data json.RawMessage) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	switch {
	case slices.Contains(unsteady, path.Base(at)):
	case json.Unmarshal(data, &object) == nil:
		for key, member := range object {
			v.add(at+"/"+key, member)
		}
	case json.Unmarshal(data, &list) == nil:
		v[at+"/length"] = fmt.Sprint(len(list))
		for i, item := range list {
			v.add(fmt.Sprint(at, "/", i), item)
		}
	default:
		v[at] = string(data)
	}
}

func read(nettb *labtest.Runner, line string) values {
	found := values{}
	found.add("", labtest.JSON[json.RawMessage](nettb, strings.Fields(line)...))
	return found
}

// assertReadsAsReleased requires of today's build every JSON field of the released one, with the
// same value. It may add others.
func (s *takeover) assertReadsAsReleased() {
	for _, line := range []string{"status", "stats", "flows --all --proto udp --interval 10ms", "export"} {
		var want, got values
		// A link that is not silent may send between two readings.
		servetest.Await(s.t, "a quiet moment for "+line, func() bool {
			want, got = read(s.Nettb.Released(), line), read(s.Nettb, line)
			maps.DeleteFunc(got, func(key, _ string) bool { return want[key] == "" })
			return maps.Equal(want, got) || maps.Equal(want, read(s.Nettb.Released(), line))
		})
		require.Greater(s.t, len(want), 5, line)
		assert.Equal(s.t, want, got, line)
	}
}

type tally struct{ Passed, Dropped struct{ Packets, Bytes int } }

func (t tally) offered() int { return t.Passed.Packets + t.Dropped.Packets }

type flowKey struct {
	Target, Direction, Rule, Src, Dst string
	Sport, Dport                      uint16
}

type flow struct {
	flowKey
	tally
}

type limit struct {
	Target, Direction, State, Reason, Name string
	Outdated                               bool
	tally
	Rules []limit
}

func (s *takeover) flows() []flow {
	return labtest.JSON[struct{ Flows []flow }](s.Nettb, "flows", "--all", "--proto", "udp", "--interval", "10ms").Flows
}

func limits(nettb *labtest.Runner, command string) []limit {
	return labtest.JSON[struct{ Targets []limit }](nettb, command).Targets
}

func (s *takeover) assertEnforced() {
	found := limits(s.Nettb, "status")
	require.NotEmpty(s.t, found)
	for _, l := range found {
		assert.Equal(s.t, "enforced", l.State, "%s %s: %s", l.Target, l.Direction, l.Reason)
	}
}

// assertKept checks that no flow has lost its counts, and that the rules have counted every
// datagram since the released build set them, once.
func (s *takeover) assertKept(before []flow) {
	now := map[flowKey]tally{}
	for _, f := range s.flows() {
		now[f.flowKey] = f.tally
	}
	require.GreaterOrEqual(s.t, len(before), len(s.Paths))
	for _, f := range before {
		if f.Sport == quietPort {
			assert.Equal(s.t, f.tally, now[f.flowKey], "%+v", f.flowKey)
		} else {
			assert.Greater(s.t, now[f.flowKey].offered(), f.offered(), "%+v", f.flowKey)
		}
	}
	counted := map[string]int{}
	for _, l := range limits(s.Nettb, "stats") {
		for _, rule := range l.Rules {
			counted[l.Target+" --"+l.Direction+" "+rule.Name] = rule.offered()
		}
	}
	for i, path := range s.Paths {
		assert.Equal(s.t, s.offered[i], counted[path.Limit+" "+path.Rule], "%s, rule %s", path.Limit, path.Rule)
	}
}
