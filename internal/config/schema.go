package config

import (
	"encoding/json"
	"strings"

	"github.com/nettb/nettb/policy"
)

// schema is as much of JSON Schema as the config file needs.
type schema struct {
	Schema      string            `json:"$schema,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Types       []string          `json:"type,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	MinLength   int               `json:"minLength,omitempty"`
	Minimum     *int64            `json:"minimum,omitempty"`
	Maximum     *int64            `json:"maximum,omitempty"`
	Examples    []string          `json:"examples,omitempty"`
	MinItems    int               `json:"minItems,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	AnyOf       []schema          `json:"anyOf,omitempty"`
	Required    []string          `json:"required,omitempty"`
	AllowsOther *bool             `json:"additionalProperties,omitempty"`
	ByPattern   map[string]schema `json:"patternProperties,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Defs        map[string]schema `json:"$defs,omitempty"`
}

//go:generate env NETTB_TEST_UPDATE=1 go test -count=1 -run TestTheSchemaIsThatOfTheTable

// Schema returns the JSON Schema of the config file, which packaging/nettb.schema.json holds.
func Schema() ([]byte, error) {
	switchSchema := valueSchema(policy.Type{IsSwitch: true})
	entry := object(targetKey, map[string]schema{
		targetKey: {
			Description: "An interface or a pattern, in this or another namespace; a container; or a pod.", Types: []string{"string"},
			Pattern:  `^((netns:[^/\s]+/|pid:[0-9]+/)?[^/:\s]+|container:[^/\s]+|pod:[^/\s]+/[^/\s]+(/[^/:\s]+)?)$`,
			Examples: []string{"eth0", "wg*", "netns:NAME/eth0", "pid:1234/eth0", "container:web", "pod:NAMESPACE/NAME"},
		},
		ingressKey:  switchSchema.described("Limit what arrives instead of what leaves."),
		optionalKey: switchSchema.described("The target may be absent when the file is applied."),
		rulesKey:    ref("rules").described("Tried in order; the first match wins."),
	})
	rule := object(nameKey, map[string]schema{
		nameKey: {Description: "Unique within the entry.", Types: []string{"string", "integer"}, Pattern: `^[A-Za-z0-9._-]{1,64}$`},
	})
	file := object(versionKey, map[string]schema{
		schemaKey:  {Types: []string{"string"}},
		versionKey: {Description: "The version of the file format.", Enum: literals(version, `"`+version+`"`)},
		limitsKey:  ref("entries").described("One entry for each target and direction."),
	}).described("The form of the file. nettb apply --check also checks units, ranges and combinations.")
	file.Schema, file.Title, file.Required = "https://json-schema.org/draft/2020-12/schema", "nettb config file", []string{versionKey, limitsKey}
	file.ByPattern = map[string]schema{"^" + extensionPrefix: {Description: "Ignored: a home for YAML anchors."}}
	file.Defs = map[string]schema{"entry": entry, "rule": rule, "entries": listOf("entries", ref("entry"), 0), "rules": listOf("rules", ref("rule"), 0)}

	for _, key := range policy.Keys(policy.OfEither | policy.OfMatch) {
		own := valueSchema(key.Type)
		if key.IsList {
			own = listOf(key.Name, own, 1)
		}
		file.Defs[key.Name] = own.described(strings.ReplaceAll(key.Help, "`", ""))
		if key.Of&policy.OfTarget != 0 {
			entry.Properties[key.Name] = ref(key.Name)
		}
		if key.Of != policy.OfTarget {
			rule.Properties[key.Name] = ref(key.Name)
		}
	}
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), err
}

func ref(name string) schema { return schema{Ref: "#/$defs/" + name} }

func (s schema) described(text string) schema {
	s.Description = text
	return s
}

func object(required string, properties map[string]schema) schema {
	return schema{Types: []string{"object"}, Required: []string{required}, AllowsOther: new(false), Properties: properties}
}

// listOf lets one value stand for a list, and a list stand inside a list. Its name is that of its definition.
func listOf(name string, one schema, fewest int) schema {
	return schema{AnyOf: []schema{one, {Types: []string{"null"}}, {Types: []string{"array"}, MinItems: fewest, Items: new(ref(name))}}}
}

func valueSchema(of policy.Type) schema {
	switch {
	case of.IsSwitch:
		return schema{Enum: literals("true", "false", `"true"`, `"false"`, `"yes"`, `"no"`, `"on"`, `"off"`, `"none"`, "null")}
	case of.IsChoice:
		return schema{Enum: literals(strings.Fields(`"` + strings.Join(of.Words, `" "`) + `" "none" null`)...)}
	}
	s := schema{Types: []string{"string", "null"}, MinLength: 1, Examples: of.Examples}
	if of.Pattern != "" {
		s.Pattern = `^\s*(` + of.Pattern + `|none)\s*$`
	}
	if of.Least != of.Most {
		s.Types, s.Minimum, s.Maximum = append(s.Types, "number"), &of.Least, &of.Most
	}
	return s
}

func literals(texts ...string) (all []json.RawMessage) {
	for _, text := range texts {
		all = append(all, json.RawMessage(text))
	}
	return all
}
