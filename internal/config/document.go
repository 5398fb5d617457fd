package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nettb/nettb/policy"
)

// jsonAsYAML rewrites the JSON that the YAML library refuses: an escaped slash,
// which some encoders put in every prefix, and a tab outside the outer braces.
var jsonAsYAML = strings.NewReplacer(`\\`, `\\`, `\/`, "/", "\t", " ")

// readDocument returns the root of the file's one document. The tree is safe
// to walk with its aliases followed.
func readDocument(data []byte) (*yaml.Node, error) {
	if len(data) > maxSize {
		return nil, errors.New("the file is larger than " + maxSizeText + ": split it into several")
	}
	if json.Valid(data) {
		data = []byte(jsonAsYAML.Replace(string(data)))
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(err, data)
		}
		if isNull(document.Content[0]) { // a stray "---"
			continue
		}
		if root != nil {
			return nil, errorAt(&document, "a second document starts here: put all entries under one limits key")
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, &lineError{errors.New(`the file is empty: for no limits, write "version: 1" and "limits: []"`), 1}
	}
	if _, err := (expansion{}).measure(root); err != nil {
		return nil, err
	}
	return root, checkNegation(root, data)
}

// An expansion holds the size of each anchored node with its aliases written
// out, so that measuring visits each node once.
type expansion map[*yaml.Node]int

func (sizes expansion) measure(node *yaml.Node) (int, error) {
	if node.Kind == yaml.AliasNode {
		size, complete := sizes[node.Alias]
		if !complete {
			return 0, errorAt(node, "alias *%s is inside its own anchor or outside its document: remove it", policy.Quote(node.Value))
		}
		return size, nil
	}
	if err := checkTag(node); err != nil {
		return 0, err
	}
	total := 1 + len(node.Value)
	for _, child := range node.Content {
		size, err := sizes.measure(child)
		if err != nil {
			return 0, err
		}
		if total += size; total > maxSize {
			return 0, errorAt(child, "aliases expand the file beyond %s: use fewer, or split the file", maxSizeText)
		}
	}
	if node.Anchor != "" {
		sizes[node] = total
	}
	return total, nil
}

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}

// checkTag refuses tags such as !include, whose meaning would be lost.
func checkTag(node *yaml.Node) error {
	if node.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, node.Tag) {
		return errorAt(node, "%s is a YAML tag, which nettb does not read: write the plain value", policy.Quote(node.Tag))
	}
	return nil
}

// checkNegation refuses "! VALUE", as iptables writes "not". YAML reads it as the value with an
// empty tag, of which the library keeps only the position.
func checkNegation(root *yaml.Node, data []byte) error {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	var lines [][]rune
	for line := range bytes.Lines(text) {
		lines = append(lines, bytes.Runes(line))
	}
	for nodes := []*yaml.Node{root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		node := nodes[0]
		if node.Style&yaml.TaggedStyle == 0 && node.Line <= len(lines) && node.Column <= len(lines[node.Line-1]) &&
			lines[node.Line-1][node.Column-1] == '!' {
			return errorAt(node, "nettb has no negation with !: put a rule for the exception before this one")
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

// items returns the members of a list. One value is a list of one, and a list
// inside a list, as an alias makes, is spliced in.
func items(node *yaml.Node) []*yaml.Node { return appendItems(nil, node) }

func appendItems(all []*yaml.Node, node *yaml.Node) []*yaml.Node {
	if resolve(node).Kind != yaml.SequenceNode {
		return append(all, node)
	}
	for _, child := range resolve(node).Content {
		all = appendItems(all, child)
	}
	return all
}
