package policy

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// A TargetKind says how a target's network namespace is found.
type TargetKind uint8

// The kinds of target.
const (
	Interface TargetKind = iota // eth0
	Netns                       // netns:NAME/eth0
	Pid                         // pid:1234/eth0
	Container                   // container:NAME
	Pod                         // pod:NAMESPACE/NAME, or pod:NAMESPACE/NAME/net1
	Group                       // group:NAME, which has no interface of its own
)

// A Target names what a limit applies to.
type Target struct {
	Kind TargetKind
	// Owner is the namespace's name, the process id, the container's name or
	// id, the pod's NAMESPACE/NAME, or the group's name. It is empty for an Interface.
	Owner string
	// Interface is a name or a pattern. It is empty for a Container, and for a
	// pod's first interface.
	Interface string
}

var (
	targetKindNames = []string{Interface: "interface", Netns: "netns", Pid: "pid", Container: "container", Pod: "pod", Group: "group"}
	// objectName is the form of a container's, a pod's or its namespace's name.
	objectName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
)

// The length is not in the pattern, which would then take milliseconds to compile at every start.
func isObjectName(name string) bool { return len(name) <= 253 && objectName.MatchString(name) }

// ParseTarget reads eth0, netns:NAME/eth0, pid:1234/eth0, container:NAME,
// pod:NAMESPACE/NAME or group:NAME. An interface may be a pattern.
func ParseTarget(text string) (Target, error) {
	text = strings.TrimSpace(text)
	kind, rest, qualified := strings.Cut(text, ":")
	owner, name, _ := strings.Cut(rest, "/")
	switch {
	case !qualified:
		return withInterface(text, Target{Interface: text})
	case kind == Netns.String():
		if !isFileName(owner) || len(owner) > 255 || name == "" {
			return Target{}, refuse(text, "does not name a namespace and an interface: write netns:NAME/eth0")
		}
		return withInterface(text, Target{Netns, owner, name})
	case kind == Pid.String():
		pid, err := strconv.ParseUint(owner, 10, 31)
		if err != nil || pid == 0 || name == "" {
			return Target{}, refuse(text, "does not name a process and an interface: for one with a network namespace of its own, write pid:1234/eth0; "+
				"to limit one program, start it with `nettb run`")
		}
		return withInterface(text, Target{Pid, strconv.FormatUint(pid, 10), name})
	case kind == Container.String():
		if !isObjectName(rest) {
			return Target{}, refuse(text, "does not name a container: write container:NAME or container:ID")
		}
		return Target{Kind: Container, Owner: rest}, nil
	case kind == Pod.String():
		return parsePod(text, owner, name)
	case kind == Group.String():
		if name, err := parseGroupName(rest); err != nil || name != rest {
			return Target{}, refuse(text, "does not name a group: write group:NAME, with ASCII letters, digits, dots, dashes or underscores")
		}
		return GroupTarget(rest), nil
	}
	return Target{}, refuse(text, "is not a target: write eth0, netns:NAME/eth0, pid:1234/eth0, container:NAME, pod:NAMESPACE/NAME or group:NAME")
}

func parsePod(text, namespace, rest string) (Target, error) {
	pod, name, hasInterface := strings.Cut(rest, "/")
	if !isObjectName(namespace) || !isObjectName(pod) {
		return Target{}, refuse(text, "does not name a pod: write pod:NAMESPACE/NAME")
	}
	target := Target{Pod, namespace + "/" + pod, name}
	if !hasInterface {
		return target, nil
	}
	return withInterface(text, target)
}

// withInterface returns the target if the kernel could give an interface its name.
func withInterface(text string, target Target) (Target, error) {
	const longestName, longestPattern = 15, 64
	name := target.Interface
	if !isFileName(name) || strings.Contains(name, ":") || (len(name) > longestName && !target.IsPattern()) {
		return Target{}, refuse(text, "does not name an interface: a name has 1 to %d bytes and no slash, colon or space; see ip link", longestName)
	}
	if target.IsPattern() {
		if _, err := path.Match(name, ""); err != nil || len(name) > longestPattern {
			return Target{}, refuse(text, "is not a pattern: write one such as wg*, eth? or eth[0-3], and a backslash before a bracket that is part of a name")
		}
	}
	return target, nil
}

func isFileName(name string) bool {
	return isWord(name) && name != "." && name != ".." && !strings.Contains(name, "/")
}

// Default is the name that stands for the interfaces of the default routes, unless one has that name.
const Default = "default"

// IsPattern reports whether Interface may stand for several: it is a pattern for [path.Match], or Default.
func (t Target) IsPattern() bool {
	return strings.ContainsAny(t.Interface, "*?[") || t.Interface == Default
}

func (k TargetKind) String() string { return nameOf(k, targetKindNames) }

func (t Target) String() string {
	switch {
	case t.Kind == Interface:
		return t.Interface
	case t.Interface == "":
		return t.Kind.String() + ":" + t.Owner
	}
	return t.Kind.String() + ":" + t.Owner + "/" + t.Interface
}

// MarshalText implements encoding.TextMarshaler.
func (t Target) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what ParseTarget reads, and the name of any interface
// that a pattern may have matched; empty text is the zero Target.
func (t *Target) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*t = Target{}
		return nil
	}
	return assign(t, string(text), parseStoredTarget)
}

// parseStoredTarget also takes a name that the kernel allows and nobody would type.
func parseStoredTarget(text string) (Target, error) {
	target, err := ParseTarget(text)
	at := strings.LastIndex(text, "/") + 1
	if name := text[at:]; err != nil && name != "" && !strings.ContainsAny(name, ": \t\n") && (!isPrintable(name) || strings.Contains(name, "[")) {
		if target, err = ParseTarget(text[:at] + "*"); err == nil {
			target.Interface = name
		}
	}
	return target, err
}
