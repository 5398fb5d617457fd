package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nettb/nettb/policy"
)

func readFile(data []byte) ([]Entry, error) {
	root, err := readDocument(data)
	if err != nil {
		return nil, err
	}
	top, err := readMapping(root, topSection)
	if err != nil {
		return nil, err
	}
	// A later version may have other keys, so its number is the first thing to report.
	if err := cmp.Or(readValue(top, versionKey, new(string), parseVersion), top.checkKeys(topSection)); err != nil {
		return nil, err
	}
	if !top.has(versionKey) {
		return nil, errorAt(root, `version is missing: start the file with "version: %s"`, version)
	}
	if _, ok := top.pairs[limitsKey]; !ok {
		return nil, errorAt(root, `limits is missing: list the entries under it, or write "limits: []" for none`)
	}
	return readEntries(top.list(limitsKey))
}

func parseVersion(text string) (string, error) {
	if strings.TrimSuffix(strings.TrimSpace(text), ".0") != version {
		return "", errors.New(policy.Quote(text) + " is not known: this nettb reads version " + version)
	}
	return version, nil
}

func readEntries(nodes []*yaml.Node) ([]Entry, error) {
	type side struct {
		policy.Target
		policy.Direction
	}
	var entries []Entry
	lines := map[side]int{}
	for _, node := range nodes {
		entry, err := readEntry(node)
		if err != nil {
			return nil, err
		}
		if first, repeated := lines[side{entry.Target, entry.Direction}]; repeated {
			return nil, errorAt(node, "%s already has an %s entry on line %d: merge the two, or set ingress on just one",
				entry.Target, entry.Direction, first)
		}
		lines[side{entry.Target, entry.Direction}] = entry.Line
		entries = append(entries, entry)
	}
	return entries, checkQuotasOfBoth(entries)
}

// checkQuotasOfBoth refuses a quota for both directions that the other direction's entry cannot take.
func checkQuotasOfBoth(entries []Entry) error {
	for _, entry := range entries {
		if !policy.HasQuotaBoth(entry.Limit) {
			continue
		}
		other := policy.Follower(entry.Limit)
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Target == entry.Target && e.Direction != entry.Direction }); i >= 0 {
			other = entries[i].Limit.Clone()
		}
		if err := policy.FollowQuotas(&other, policy.Limit{}, entry.Limit); err != nil {
			return &lineError{fmt.Errorf("%s: %w", entry.Target, err), entry.Line}
		}
	}
	return nil
}

// readSection reads an entry or a rule, which must have the required key.
func readSection(node *yaml.Node, in section, required string) (*mapping, error) {
	m, err := readMapping(node, in)
	if err != nil {
		return nil, err
	}
	if err := m.checkKeys(in); err != nil {
		return nil, err
	}
	if !m.has(required) || (m.pairs[required].value.Kind == yaml.ScalarNode && m.pairs[required].value.Value == "") {
		return nil, errorAt(m.place(required), "%s is missing: expected %s", required, in.form)
	}
	return m, nil
}

func readEntry(node *yaml.Node) (Entry, error) {
	m, err := readSection(node, entrySection, targetKey)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Line: node.Line}
	var ingress bool
	if err := cmp.Or(
		readValue(m, targetKey, &entry.Target, policy.ParseTarget),
		readValue(m, ingressKey, &ingress, policy.ParseBool),
		readValue(m, optionalKey, &entry.Optional, policy.ParseBool),
		m.apply(policy.LimitKeys(), entry.Limit.Set),
	); err != nil {
		return Entry{}, err
	}
	if ingress {
		entry.Direction = policy.Ingress
	}
	err = entry.readRules(m)
	return entry, err
}

// readRules completes the entry's limit and validates it.
func (e *Entry) readRules(m *mapping) error {
	places := map[string]*mapping{"": m} // by the name that an InvalidError gives
	for _, node := range m.list(rulesKey) {
		rule, place, err := readRule(node)
		if err != nil {
			return err
		}
		if first, repeated := places[rule.Name]; repeated {
			return errorAt(node, "rule %s is already on line %d: give each rule its own name", policy.Quote(rule.Name), first.node.Line)
		}
		places[rule.Name] = place
		e.Limit.Rules = append(e.Limit.Rules, rule)
	}
	err := e.Limit.ValidateFor(e.Target, e.Direction)
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok {
		return errorAt(places[invalid.Rule].place(invalid.Key), "%s: %w", e.Target, err)
	}
	return err
}

func readRule(node *yaml.Node) (policy.Rule, *mapping, error) {
	var rule policy.Rule
	m, err := readSection(node, ruleSection, nameKey)
	if err != nil {
		return rule, nil, err
	}
	asTyped := func(text string) (string, error) { return text, nil }
	err = cmp.Or(readValue(m, nameKey, &rule.Name, asTyped), m.apply(policy.RuleKeys(), rule.Set))
	return rule, m, err
}
