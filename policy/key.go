package policy

import (
	"fmt"
	"slices"
	"strings"
)

// A Key describes one setting or matcher.
type Key struct {
	// Name is its word as a flag, a key of the config file and a label.
	Name string
	// Help has what stands for the value in backquotes.
	Help   string
	Of     Scope
	Type   Type
	IsList bool
	// Synonyms are what other tools call it.
	Synonyms []string
	// OnlyLimits is set if it can only hold more traffic back, so that an image's label may set it.
	OnlyLimits bool

	// Answer is the matcher that finds the packets which go the other way. It is empty if none can.
	Answer string
	// IsInHeaders is set for a matcher that a guard can decide, as it needs only the packet.
	IsInHeaders bool
	// InReplay says why a replay cannot honour it, if it cannot.
	InReplay string

	// set leaves the holder as it was if it fails. get returns nothing if the key is not set.
	set   func(in holder, values []string) error
	get   func(in holder) []string
	count func(in holder) int
	equal func(a, b holder) bool
	// unshare gives the holder a copy of a list.
	unshare func(in holder)
}

// A Scope says what can have a key.
type Scope uint8

// The scopes.
const (
	OfTarget Scope = 1 << iota
	OfRule
	OfMatch  // a rule's matcher
	OfEither = OfTarget | OfRule
)

// Keys lists those of some scopes, in the order in which to apply them.
func Keys(of Scope) []Key {
	return slices.DeleteFunc(slices.Clone(table), func(key Key) bool { return key.Of&of == 0 })
}

// KeyNamed returns the zero Key if there is none of that name.
func KeyNamed(name string) Key {
	if i := slices.IndexFunc(table, func(key Key) bool { return key.Name == name }); i >= 0 {
		return table[i]
	}
	return Key{}
}

// holder leads to where values are kept. A key uses only the parts that its scope has.
type holder struct {
	*Buckets
	limit *Limit
	rule  *Rule
	match *Match
}

// value completes a key that has one value.
func value[T comparable](key Key, of typeOf[T], at func(holder) *T) Key {
	var unset T
	key.Type = of.Type
	key.set = func(in holder, values []string) error {
		text := strings.Join(values, ",")
		switch {
		case len(values) > 1:
			return refuse(text, "is a list: write one value")
		case strings.TrimSpace(text) == "":
			return refuseEmpty(text)
		}
		return assignOptional(at(in), text, of.parse)
	}
	key.get = func(in holder) []string {
		if *at(in) == unset {
			return nil
		}
		return []string{fmt.Sprint(*at(in))}
	}
	key.count = func(holder) int { return 0 }
	key.equal = func(a, b holder) bool { return *at(a) == *at(b) }
	key.unshare = func(holder) {}
	return key
}

type item interface {
	comparable
	fmt.Stringer
}

// list completes a key that has a list of values.
func list[T item](key Key, of typeOf[T], at func(holder) *[]T) Key {
	key.Type, key.IsList = of.Type, true
	key.set = func(in holder, values []string) error {
		return assignOptional(at(in), strings.Join(values, ","), func(text string) ([]T, error) { return parseList(text, of.parse) })
	}
	key.get = func(in holder) (values []string) {
		for _, item := range *at(in) {
			values = append(values, ListItem(item.String()))
		}
		return values
	}
	key.count = func(in holder) int { return len(*at(in)) }
	key.equal = func(a, b holder) bool { return slices.Equal(*at(a), *at(b)) }
	key.unshare = func(in holder) { *at(in) = slices.Clone(*at(in)) }
	return key
}

// removing has the removal of a key also remove the settings that go with it.
func (key Key) removing(others func(holder)) Key {
	set, get := key.set, key.get
	key.set = func(in holder, values []string) error {
		err := set(in, values)
		if err == nil && get(in) == nil {
			others(in)
		}
		return err
	}
	return key
}

func refuseEmpty(text string) error {
	return refuse(text, "is empty: write a value, or none to leave it unset")
}
