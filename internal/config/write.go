package config

import (
	"bytes"
	"encoding/json"
	"io"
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
			rules.Content = append(rules.Content, sectionNode(nameKey, rule.Name, rule.Settings()))
		}
		node.Content = append(node.Content, text(rulesKey), rules)
	}
	return node
}

func sectionNode(titleKey, title string, settings []policy.Setting) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{text(titleKey), text(title)}}
	for _, setting := range settings {
		node.Content = append(node.Content, text(setting.Key), settingNode(setting))
	}
	return node
}

// settingNode writes a list even for one member, so that a script sees one type.
func settingNode(setting policy.Setting) *yaml.Node {
	const mostOnOneLine = 6
	key := policy.KeyNamed(setting.Key)
	if !key.IsList || setting.Values[0] == "none" {
		return value(setting.Values[0])
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	if len(setting.Values) <= mostOnOneLine {
		list.Style = yaml.FlowStyle
	}
	for _, member := range setting.Values {
		if key.Type.IsName {
			member = policy.ItemText(member)
		}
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
