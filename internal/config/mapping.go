package config

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nettb/nettb/policy"
)

type pair struct{ key, value *yaml.Node }

// A mapping is a YAML mapping with its merge keys ("<<") carried out.
type mapping struct {
	node  *yaml.Node
	keys  []*yaml.Node // in the order of the file
	pairs map[string]pair
}

func readMapping(node *yaml.Node, in section) (*mapping, error) {
	m := &mapping{node: node, pairs: map[string]pair{}}
	return m, m.add(node, in)
}

// add takes the keys that m lacks: a mapping's own keys win over merged ones,
// and earlier merged ones over later.
func (m *mapping) add(node *yaml.Node, in section) error {
	if resolve(node).Kind != yaml.MappingNode {
		return errorAt(node, "expected %s", in.form)
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for rest := resolve(node).Content; len(rest) > 0; rest = rest[2:] {
		key, value := resolve(rest[0]), resolve(rest[1])
		if key.Kind != yaml.ScalarNode {
			return errorAt(key, "a key must be a word: expected %s", in.form)
		}
		if first, repeated := lines[key.Value]; repeated {
			return errorAt(rest[0], "key %s is repeated (first on line %d): %s", policy.Quote(key.Value), first, repeatAdvice(key.Value))
		}
		lines[key.Value] = rest[0].Line
		if key.Tag == "!!merge" {
			merged = items(value)
		} else if _, taken := m.pairs[key.Value]; !taken {
			m.keys = append(m.keys, key)
			m.pairs[key.Value] = pair{key, value}
		}
	}
	for _, source := range merged {
		if err := m.add(source, in); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether the key is there with a value other than null.
func (m *mapping) has(key string) bool {
	p, ok := m.pairs[key]
	return ok && !isNull(p.value)
}

// list returns the members of the key's list, if there is one.
func (m *mapping) list(key string) []*yaml.Node {
	if !m.has(key) {
		return nil
	}
	return items(m.pairs[key].value)
}

// place returns the key's node, or the mapping's if it has no such key.
func (m *mapping) place(key string) *yaml.Node {
	if p, ok := m.pairs[key]; ok {
		return p.key
	}
	return m.node
}

// A setter is the Set method of a policy.Limit or a policy.Rule.
type setter func(key string, values ...string) error

// apply hands the keys' values to set as they were typed, so YAML's own reading
// of numbers and booleans plays no part.
func (m *mapping) apply(keys []string, set setter) error {
	for _, key := range keys {
		p, ok := m.pairs[key]
		// A written null is "not set". A blank is more likely a value that was
		// forgotten or commented out, and set refuses it.
		if !ok || (isNull(p.value) && p.value.Value != "") {
			continue
		}
		if err := p.apply(set); err != nil {
			return err
		}
	}
	return nil
}

func (p pair) apply(set setter) error {
	key, members := p.key.Value, items(p.value)
	values := make([]string, len(members))
	for i, member := range members {
		if resolve(member).Kind != yaml.ScalarNode {
			return errorAt(member, "%s holds keys where a value belongs: check the indentation, and quote a value that ends in a colon", key)
		}
		if values[i] = resolve(member).Value; p.value.Kind == yaml.SequenceNode && policy.KeyNamed(key).Type.IsName {
			values[i] = policy.ListItem(values[i])
		}
		// A program may write any number as 443.0.
		if whole, fraction, _ := strings.Cut(values[i], "."); resolve(member).Tag == "!!float" && policy.KeyNamed(key).Type.Most > 0 && strings.Trim(fraction, "0") == "" {
			values[i] = whole
		}
	}
	err := set(key, values...)
	if err == nil {
		return nil
	}
	for _, member := range members { // in a long list, point to the member at fault
		if strings.HasPrefix(err.Error(), policy.Quote(resolve(member).Value)+" ") {
			return errorAt(resolve(member), "%s %w", key, err)
		}
	}
	return errorAt(p.key, "%s %w", key, err)
}

// readValue parses the key's one value into dst, if the key is there.
func readValue[T any](m *mapping, key string, dst *T, parse func(string) (T, error)) error {
	if p, ok := m.pairs[key]; ok && p.value.Kind == yaml.SequenceNode {
		return errorAt(p.key, "%s is a list: write one value", key)
	}
	return m.apply([]string{key}, func(_ string, values ...string) (err error) {
		*dst, err = parse(values[0])
		return err
	})
}
