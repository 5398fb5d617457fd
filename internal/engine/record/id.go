package record

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// ID names a limit's record, and its folder on the bpffs. It outlasts the renaming of the target.
type ID string

// Directions are the two in which a target can have a limit.
var Directions = []policy.Direction{policy.Egress, policy.Ingress}

var idPattern = regexp.MustCompile(`^(tmp-[0-9a-f]+-)?(if|container|pod)-[0-9a-f-]+-(egress|ingress)$`)

func idOf(key string, direction policy.Direction) ID { return ID(key + "-" + direction.String()) }

// digest makes a name from outside fit for the bpffs.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:10])
}

// InterfaceID is the id of an interface's limit.
func InterfaceID(at netdev.Address, direction policy.Direction) ID {
	return idOf("if-"+at.Key(), direction)
}

// ContainerID is the id of a container's limit. It outlasts a restart.
func ContainerID(container Sandbox, direction policy.Direction) ID {
	return idOf("container-"+digest(container.ID), direction)
}

// PodID is the id of a pod's limit.
func PodID(pod Pod, direction policy.Direction) ID { return idOf(podKey(pod), direction) }

func podKey(pod Pod) string { return "pod-" + digest(pod.ID, pod.Interface) }

// GroupID is the id of a group's limit.
func GroupID(name string, direction policy.Direction) ID {
	return idOf("group-"+digest(name), direction)
}

// PendingID is the id of a limit that waits for its target, as named in the namespace own.
func PendingID(own netdev.NamespaceID, target policy.Target, direction policy.Direction) ID {
	scope := ""
	if target.Kind == policy.Interface {
		scope = fmt.Sprint(own.Cookie)
	}
	return idOf("pending-"+digest(scope, target.String()), direction)
}

// Interface is the reverse of InterfaceID. The address has only the namespace's cookie.
func (id ID) Interface() (at netdev.Address, isInterface bool) {
	_, err := fmt.Sscanf(string(id.Lasting()), "if-%d-%d-", &at.Namespace.Cookie, &at.Index)
	return at, err == nil
}

func (id ID) direction() policy.Direction {
	if strings.HasSuffix(string(id), "-"+policy.Ingress.String()) {
		return policy.Ingress
	}
	return policy.Egress
}

// Opposite is the id of the same target's limit in the other direction.
func (id ID) Opposite() ID {
	direction := id.direction()
	return idOf(strings.TrimSuffix(string(id), "-"+direction.String()), Opposite(direction))
}

// Opposite returns the other direction.
func Opposite(direction policy.Direction) policy.Direction {
	if direction == policy.Egress {
		return policy.Ingress
	}
	return policy.Egress
}
