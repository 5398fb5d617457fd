package config

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/nettb/nettb/policy"
)

// Write prints entries as a YAML file that Load reads back to equal entries.
func Write(w io.Writer, entries []Entry) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(fileNode(entries)); err != nil {
		return err
	}
	return encoder.Close()
}

// WriteJSON is Write in JSON, with the same keys in the same order.
func WriteJSON(w io.Writer, entries []Entry) error {
	var indented bytes.Buffer
	if err := json.Indent(&indented, appendJSON(nil, fileNode(entries)), "", "  "); err != nil {
		return err
	}
	indented.WriteByte('\n')
	_, err := indented.WriteTo(w)
	return err
}

func fileNode(entries []Entry) *yaml.Node {
	limits := &yaml.Node{Kind: yaml.SequenceNode}
	for _, entry := range entries {
		limits.Content = append(limits.Content, entryNode(entry))
	}
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{text(versionKey), value(version), text(limitsKey), limits}}
}

func entryNode(entry Entry) *yaml.Node {
	var settings []policy.Setting
	if entry.Direction == policy.Ingress {
		settings = append(settings, policy.Setting{Key: ingressKey, Values: []string{"true"}})
	}
	if entry.Optional {
		settings = append(settings, policy.Setting{Key: optionalKey, Values: []string{"true"}})
	}
	node := sectionNode(targetKey, entry.Target.String(), append(settings, entry.Limit.Settings()...))
	if len(entry.Limit.Rules) > 0 {
		rules := &yaml.Node{Kind: yaml.SequenceNode}
		for _, rule := range entry.Limit.Rules {
			rules.Content = append(rules.Content, sectionNode(nameKey, rule.Name, ruleSettings(rule)))
		}
		node.Content = append(node.Content, text(rulesKey), rules)
	}
	return node
}

// ruleSettings has the names of sites as they stand, without the quotes that a flag needs.
func ruleSettings(rule policy.Rule) []policy.Setting {
	settings := rule.Settings()
	if at := slices.IndexFunc(settings, func(s policy.Setting) bool { return s.Key == siteKey }); at >= 0 {
		for i, site := range rule.Site {
			settings[at].Values[i] = site.String()
		}
	}
	return settings
}

func sectionNode(titleKey, title string, settings []policy.Setting) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{text(titleKey), text(title)}}
	for _, setting := range settings {
		node.Content = append(node.Content, text(setting.Key), settingNode(setting))
	}
	return node
}

// listKeys are written as lists even with one member, so that a script sees one type.
var listKeys = []string{"src", "dst", "proto", "sport", "dport", "dscp", "src-mac", "dst-mac", "from", siteKey}

func settingNode(setting policy.Setting) *yaml.Node {
	const mostOnOneLine = 6
	if !slices.Contains(listKeys, setting.Key) {
		return value(setting.Values[0])
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	if len(setting.Values) <= mostOnOneLine {
		list.Style = yaml.FlowStyle
	}
	for _, member := range setting.Values {
		list.Content = append(list.Content, value(member))
	}
	return list
}

// text is a string, which the encoder quotes if it looks like anything else.
func text(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s} }

// value is text, except that "true" stays bare, and so does a whole number that JSON allows.
func value(s string) *yaml.Node {
	if n, _ := strconv.Atoi(s); strconv.Itoa(n) == s || s == "true" {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: s}
	}
	return text(s)
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	if node.Tag == "!!str" {
		quoted, _ := json.Marshal(node.Value) // cannot fail for a string
		return append(out, quoted...)
	}
	if node.Kind == yaml.ScalarNode {
		return append(out, node.Value...)
	}
	brackets, separators := "[]", ",,"
	if node.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}
