package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/nettb/nettb/policy"
)

// The keys that are not settings of a limit or of a rule.
const (
	versionKey  = "version"
	limitsKey   = "limits"
	schemaKey   = "$schema" // how a JSON file names its schema to an editor
	targetKey   = "target"
	ingressKey  = "ingress"
	optionalKey = "optional"
	rulesKey    = "rules"
	nameKey     = "name"

	// extensionPrefix starts the top-level keys that are only a home for anchors.
	extensionPrefix = "x-"
)

// A section is one of the file's three levels.
type section struct {
	keys  []string
	place string
	form  string
}

var (
	topSection = section{
		keys:  []string{versionKey, limitsKey, schemaKey},
		place: "at the top of the file",
		form:  `the keys of a config file, starting with "version: 1" and "limits:"`,
	}
	entrySection = section{
		keys:  slices.Concat([]string{targetKey, ingressKey, optionalKey}, policy.LimitKeys(), []string{rulesKey}),
		place: "in an entry of limits",
		form:  `an entry, such as "- {target: eth0, rate: 100mbit}"`,
	}
	ruleSection = section{
		keys:  append([]string{nameKey}, policy.RuleKeys()...),
		place: "in a rule",
		form:  `a rule, such as "- {name: lan, dst: 10.0.0.0/8, exempt: true}"`,
	}
)

// synonyms are what other tools call a key.
var synonyms = func() map[string]string {
	all := map[string]string{"interface": targetKey, "dev": targetKey, "device": targetKey, "targets": limitsKey, "direction": ingressKey, "egress": ingressKey}
	for _, key := range policy.Keys(policy.OfEither | policy.OfMatch) {
		for _, synonym := range key.Synonyms {
			all[synonym] = key.Name
		}
	}
	return all
}()

func (m *mapping) checkKeys(in section) error {
	for _, key := range m.keys {
		extension := in.place == topSection.place && strings.HasPrefix(key.Value, extensionPrefix)
		if extension || slices.Contains(in.keys, key.Value) {
			continue
		}
		return errorAt(key, "unknown key %s: %s", policy.Quote(key.Value), in.unknownAdvice(key.Value))
	}
	return nil
}

func (s section) unknownAdvice(key string) string {
	for _, other := range []section{entrySection, ruleSection, topSection} {
		if slices.Contains(other.keys, key) {
			return "it belongs " + other.place + ", not " + s.place
		}
	}
	if key != "" && key[0] >= '0' && key[0] <= '9' {
		return "inside braces a comma ends a value, so put the whole value in quotes"
	}
	if known, _, ok := strings.Cut(key, ":"); ok && slices.Contains(s.keys, known) {
		return "put a space after the colon"
	}
	if nearest := s.nearest(key); nearest != "" {
		return "did you mean " + nearest + "?"
	}
	return "the keys " + s.place + " are " + strings.Join(s.keys, ", ")
}

// nearest returns the section's key that was probably meant, if there is one.
func (s section) nearest(typed string) string {
	const longestTypo = 32
	typed = strings.Trim(strings.ToLower(typed), "- ")
	if len(typed) > longestTypo {
		return ""
	}
	if slices.Contains(s.keys, synonyms[typed]) {
		return synonyms[typed]
	}
	best, bestDistance := "", min(3, len(typed))
	for _, key := range s.keys {
		if distance := levenshtein.ComputeDistance(typed, key); distance < bestDistance {
			best, bestDistance = key, distance
		}
	}
	return best
}

func repeatAdvice(key string) string {
	switch key {
	case targetKey, nameKey:
		return `start each entry and each rule with "- "`
	case "<<":
		return `merge several anchors with "<<: [*a, *b]"`
	}
	return "keep one"
}
