package policy

import (
	"path"
	"strings"
)

// A Sender is where traffic came from before it was forwarded: an interface that it arrived on, a
// container or a pod. An interface's or a pod's name may be a pattern.
type Sender Target

var withoutWildcards = strings.NewReplacer("*", "x", "?", "x")

func parseSender(text string) (Sender, error) {
	text = strings.TrimSpace(text)
	if owner, isPod := strings.CutPrefix(text, Pod.String()+":"); isPod {
		namespace, pod, _ := strings.Cut(owner, "/")
		if !isObjectName(namespace) || !isObjectName(withoutWildcards.Replace(pod)) {
			return Sender{}, refuse(text, "does not name pods: write pod:NAMESPACE/NAME, or pod:NAMESPACE/* for all of them")
		}
		return Sender{Kind: Pod, Owner: owner}, nil
	}
	if strings.Contains(text, ":") && !strings.HasPrefix(text, Container.String()+":") {
		return Sender{}, refuse(text, "is not a sender: write container:NAME, pod:NAMESPACE/NAME, or an interface such as lan0")
	}
	target, err := ParseTarget(text)
	return Sender(target), err
}

// Covers reports whether the sender names an interface, a container or a pod, or is a pattern for it.
func (s Sender) Covers(target Target) bool {
	pattern, name := s.Owner, target.Owner
	if s.Kind == Interface {
		pattern, name = s.Interface, target.Interface
	}
	matches, _ := path.Match(pattern, name)
	return s.Kind == target.Kind && (matches || pattern == name)
}

func (s Sender) String() string { return Target(s).String() }

// MarshalText implements encoding.TextMarshaler.
func (s Sender) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads lan0, container:web or pod:shop/*.
func (s *Sender) UnmarshalText(text []byte) error { return assign(s, string(text), parseSender) }
