package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func TestTheLibraryRefusesBadInput(t *testing.T) {
	r := newRig(t)
	clean, limits := r.traces(), loader.New(loader.Options{StateDir: r.nettb.StateDir})
	limit := policy.Limit{Rules: []policy.Rule{{Name: "web", Match: policy.Match{Proto: []policy.Proto{6}}}}}
	require.NoError(t, limit.Set("rate", "1mbit"))
	resolved, err := limit.Resolve(policy.Queueing{})
	require.NoError(t, err)
	addPod := func(name string, wanted map[policy.Direction]policy.Limit) func() error {
		return func() error {
			_, err := limits.AddPod(t.Context(), loader.Pod{Sandbox: loader.Sandbox{ID: "0123", Name: name, Netns: r.Receiver.Path(), Interface: "eth0"}}, wanted)
			return err
		}
	}
	for name, call := range map[string]func() error{
		"a request with no Edit": func() error {
			_, err := limits.Apply(t.Context(), []loader.Request{{Target: policy.Target{Interface: "eth0"}}}, loader.ApplyOptions{})
			return err
		},
		"a config with no Rules for its plan's": func() error {
			_, _, err := maps.Load(maps.Config{Resolved: resolved, Serial: 1}, nil)
			return err
		},
		"a pod with no namespace in its name":      addPod("web", map[policy.Direction]policy.Limit{policy.Egress: limit}),
		"a pod with no namespace, and no limit":    addPod("web", nil),
		"a limit on an interface that has no name": func() error { return limits.Set(t.Context(), policy.Target{}, policy.Egress, limit) },
		"a direction that does not exist":          func() error { return limits.Set(t.Context(), policy.Target{Interface: "eth0"}, 7, limit) },
	} {
		assert.NotPanics(t, func() { assert.Error(t, r.Sender.Do(call), name) }, name)
	}
	assert.Equal(t, clean, r.traces())
}
