package record

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// released returns a copy of one of the state folders that the first release wrote.
func released(t *testing.T, name string) (Store, []Record) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata/layout-1", name))))
	store := NewStore(state.Dir(dir))
	records, err := store.All()
	require.NoError(t, err)
	require.NotEmpty(t, records)
	return store, records
}

// valuesOf lists every string and number in a JSON text, but for those under the keys to skip.
func valuesOf(t *testing.T, path string, skip ...string) (values []any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var walk func(any)
	walk = func(node any) {
		switch node := node.(type) {
		case map[string]any:
			for key, child := range node {
				if !slices.Contains(skip, key) {
					walk(child)
				}
			}
		case []any:
			for _, child := range node {
				walk(child)
			}
		default:
			values = append(values, node)
		}
	}
	var root any
	require.NoError(t, json.Unmarshal(text, &root))
	walk(root)
	return values
}

func TestLayout1OpensWhole(t *testing.T) {
	for name, parts := range map[string][]PartName{
		"interface": {ProgramPart, QueuePart}, "rules": {ProgramPart, QueuePart}, "rules-fq-clsact": {ProgramPart, QueuePart},
		"ingress": {ProgramPart}, "container": {GuardPart, ProgramPart, QueuePart}, "pod": {GuardPart, ProgramPart, QueuePart},
		"pending": nil, "killed-mid-change": {ProgramPart, QueuePart}, "killed-mid-clear": {ProgramPart, QueuePart},
	} {
		t.Run(name, func(t *testing.T) {
			store, records := released(t, name)
			for _, rec := range records {
				require.NoError(t, rec.Damage)
				assert.Equal(t, name == "killed-mid-change", rec.Next != nil)
				assert.Equal(t, name == "killed-mid-clear", rec.Clearing)

				path := filepath.Join(string(store.limits), string(rec.ID)+".json")
				before := valuesOf(t, path, "layout", "site")
				require.NoError(t, store.Save(rec))
				assert.Subset(t, valuesOf(t, path), before)
				again := store.Load(rec.ID)
				require.NoError(t, again.Damage)
				assert.Equal(t, Layout, again.Layout)
				assert.True(t, again.Latest().NeedsTheSame(rec.Latest()))
				assert.Equal(t, rec.Latest().Place, again.Latest().Place)
			}
			assert.Equal(t, parts, slices.Sorted(maps.Keys(records[0].Current.Parts)))
		})
	}
}

func TestLayout1KeepsItsIDsAndClaims(t *testing.T) {
	_, records := released(t, "interface")
	at := records[0].Current.Hooks[0].Address
	assert.Equal(t, InterfaceID(at, policy.Egress), records[0].ID)
	assert.Equal(t, []Claim{QdiscClaim(at)}, records[0].Current.Claims())

	_, records = released(t, "container")
	assert.Equal(t, ContainerID(records[1].Current.Sandbox, policy.Ingress), records[1].ID)

	store, records := released(t, "pod")
	pods, err := store.Pods()
	require.NoError(t, err)
	require.Len(t, pods, 1)
	assert.Equal(t, PodID(pods[0], policy.Egress), records[0].ID)
	assert.Equal(t, records[0].Target, pods[0].Target())
}

// These are all the sentences that the first release could store.
func TestLayout1SentencesBecomeFacts(t *testing.T) {
	for _, queueing := range []policy.Queueing{
		{Qdisc: policy.FQ},
		{Qdisc: policy.HTB, Obstacle: "this kernel has no fq qdisc"},
		{Obstacle: "this kernel has neither the fq nor the htb qdisc"},
		{Obstacle: "this kernel has no fq qdisc, and htb cannot share a rate between interfaces"},
		{Obstacle: "the root qdisc of a(0) (cake) is not nettb's", Remedy: "remove it"},
		{Obstacle: "the limit on pod:shop/web already shapes there", Remedy: "clear it"},
	} {
		assert.Equal(t, queueing, queueingFromSentence(queueing1{queueing.Qdisc, queueing.Obstacle}).Explained())
	}
	assert.Equal(t, queue.Queueing{Obstacle: queue.Arrival}, queueingFromSentence(queueing1{Obstacle: "packets cannot wait as they arrive"}))
}

func TestARecordThatCannotBeUsedStillHasAName(t *testing.T) {
	for text, damage := range map[string]string{
		``:     "damaged",
		`null`: "damaged",
		`{"layout":2,"target":"eth0","current":{"parts":{"main":null}}}`:                     "damaged",
		`{"layout":2,"target":"eth0","current":{"hooks":[{"index":2}]}}`:                     "damaged",
		`{"layout":1,"target":"eth0","current":{"points":[{"index":2}]}}`:                    "damaged",
		`{"layout":1,"target":"eth0","current":{"limit":{"rules":[{"name":"no-slot"}]}}}`:    "damaged",
		`{"layout":3,"target":"eth0","direction":"ingress","current":"something quite new"}`: "layout 3",
	} {
		store, id := NewStore(state.Dir(t.TempDir())), InterfaceID(netdev.Address{Index: 2}, policy.Ingress)
		require.NoError(t, store.Save(Record{ID: id}))
		require.NoError(t, os.WriteFile(filepath.Join(string(store.limits), string(id)+".json"), []byte(text), 0o600))
		rec := store.Load(id)
		assert.ErrorContains(t, rec.Damage, damage, text)
		assert.Nil(t, rec.Latest())
		assert.Equal(t, policy.Ingress, rec.Direction)
		assert.Contains(t, []string{"eth0", string(id)}, rec.Target.String())
	}
}

func TestARuleKeepsItsSlotAndANewOneTakesNoneInUse(t *testing.T) {
	withRules := func(previous *Revision, serial uint32, names ...string) *Revision {
		rev := &Revision{Serial: serial}
		for _, name := range names {
			rev.Limit.Rules = append(rev.Limit.Rules, policy.Rule{Name: name})
		}
		rev.AssignSlots(previous)
		return rev
	}
	second := withRules(withRules(nil, 1, "a", "b"), 2, "c", "b")
	assert.Equal(t, []Slot{{Number: 3, Since: 2}, {Number: 2, Since: 1}}, second.Slots)
	assert.Equal(t, []Slot{{Number: 1, Since: 3}}, withRules(second, 3, "a").Slots)
}
