package config_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/policy"
)

const (
	schemaPath = "../../packaging/nettb.schema.json"
	manualPath = "../../docs/config.md"
)

func checkSchema(t *testing.T, text string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	require.NoError(t, err)
	var document any
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	return schema.Validate(document)
}

func TestExamplesAndTheirExportsMeetTheSchema(t *testing.T) {
	var texts []string
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, manualPath), -1) {
		texts = append(texts, block[1])
	}
	require.NotEmpty(t, texts)
	for _, name := range exampleNames(t) {
		texts = append(texts, read(t, name))
	}
	for _, text := range texts {
		assert.NoError(t, checkSchema(t, text))
		entries := parse(t, text)
		for _, entry := range entries {
			assert.Empty(t, entry.Limit.Hidden())
		}
		var exported bytes.Buffer
		require.NoError(t, config.WriteJSON(&exported, entries))
		assert.NoError(t, checkSchema(t, exported.String()))
	}
}

func TestSchemaRefusesMistakes(t *testing.T) {
	for _, text := range []string{
		"limits: []",
		"version: 2\nlimits: []",
		entryStart + "- rate: 1mbit",
		oneEntry("flow_rate: 1mbit"),
		oneEntry("rate: 100"),
		oneEntry("mode: drop"),
		ruleStart + "    dport: [70000]",
		ruleStart + "    dst: example.org",
	} {
		assert.Error(t, checkSchema(t, text), text)
	}
}

func TestSchemaAndManualHaveEveryKey(t *testing.T) {
	var schema struct {
		Defs map[string]struct{ Properties map[string]json.RawMessage } `json:"$defs"`
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, schemaPath)), &schema))
	manual := read(t, manualPath)
	for section, keys := range map[string][]string{
		"entry": append(policy.LimitKeys(), "target", "ingress", "optional", "rules"),
		"rule":  append(policy.RuleKeys(), "name"),
	} {
		assert.ElementsMatch(t, keys, slices.Collect(maps.Keys(schema.Defs[section].Properties)))
		for _, key := range keys {
			assert.Contains(t, manual, "`"+key+"`")
		}
	}
}
