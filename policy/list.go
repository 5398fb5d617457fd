package policy

import (
	"regexp"
	"strings"
)

// A list is written like a row of CSV: commas part its items, and an item may stand in double quotes,
// inside which a quote is doubled.

var quotedItem = regexp.MustCompile(`^"((?:[^"]|"")*)"\s*(?:,|$)`)

// ListItem writes a name so that Set reads it as one item of a list, whatever it holds.
func ListItem(name string) string {
	if strings.Contains(name, ",") || strings.HasPrefix(strings.TrimSpace(name), `"`) || isNone(name) {
		return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	return name
}

// ItemText is the reverse of [ListItem].
func ItemText(item string) string {
	if text, rest, err := cutItem(item); err == nil && rest == "" {
		return text
	}
	return item
}

// parseList refuses an empty list: as "not set" it would match everything,
// the opposite of what it says.
func parseList[T any](text string, parse func(string) (T, error)) ([]T, error) {
	var list []T
	for rest := text; rest != ""; {
		word, after, err := cutItem(rest)
		if err != nil {
			return nil, err
		}
		if rest, word = after, strings.TrimSpace(word); word == "" {
			continue
		}
		item, err := parse(word)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	if len(list) == 0 {
		return nil, refuseEmpty(text)
	}
	return list, nil
}

// cutItem returns a list's first item without its quotes, and what follows its comma.
func cutItem(text string) (item, rest string, err error) {
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, `"`) {
		item, rest, _ = strings.Cut(text, ",")
		return item, rest, nil
	}
	found := quotedItem.FindStringSubmatch(text)
	if found == nil {
		return "", "", refuse(text, `has a quote that does not enclose a whole item: write "a, b",c and double a quote that is part of a name`)
	}
	return strings.ReplaceAll(found[1], `""`, `"`), text[len(found[0]):], nil
}
