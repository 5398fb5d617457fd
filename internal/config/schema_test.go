package config_test

import (
	"bytes"
	"os"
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

func TestTheSchemaIsThatOfTheTable(t *testing.T) {
	text, err := config.Schema()
	require.NoError(t, err)
	if os.Getenv("NETTB_TEST_UPDATE") != "" {
		require.NoError(t, os.WriteFile(schemaPath, text, 0o644))
	}
	assert.Equal(t, string(text), read(t, schemaPath), "run make generate")
}

func TestTheManualHasEveryKey(t *testing.T) {
	manual := read(t, manualPath)
	for _, key := range slices.Concat(policy.LimitKeys(), policy.RuleKeys(), []string{"target", "ingress", "optional", "rules", "name"}) {
		assert.Contains(t, manual, "`"+key+"`")
	}
}
