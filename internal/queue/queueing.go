package queue

import (
	"fmt"

	"github.com/nettb/nettb/policy"
)

// Obstacle is why packets cannot wait in fq.
type Obstacle string

// The obstacles. Only with NoFQ can packets still wait, in HTB.
const (
	NoFQ              Obstacle = "no-fq"
	NoQdisc           Obstacle = "no-qdisc"
	SeveralInterfaces Obstacle = "several-interfaces"
	ForeignQdisc      Obstacle = "foreign-qdisc"
	Claimed           Obstacle = "claimed"
	NoVeth            Obstacle = "no-veth"
	NoMirred          Obstacle = "no-mirred"
	Loopback          Obstacle = "loopback"
	Decrypted         Obstacle = "decrypted"
	ExternalTunnel    Obstacle = "external-tunnel"
	SwitchPort        Obstacle = "switch-port"
	BridgeFirewall    Obstacle = "bridge-firewall"
	SharedFilters     Obstacle = "shared-filters"
	// Arrival is that of a limit on ingress from layout 1, when no download could wait.
	Arrival Obstacle = "arrival"
	// NoIFB and Firewall are only in records from when downloads waited in an ifb.
	NoIFB    Obstacle = "no-ifb"
	Firewall Obstacle = "firewall"
)

// Queueing is how packets can wait where a limit is attached. Records store it.
type Queueing struct {
	Qdisc    policy.Qdisc `json:"waiter,omitempty"`
	Obstacle Obstacle     `json:"obstacle,omitempty"`
	// AllowsTree says that fq can be had in the leaves of an HTB tree.
	AllowsTree bool `json:"tree,omitempty"`
	// Interface is where the obstacle is, and Qdisc the kind of a ForeignQdisc.
	Interface   string `json:"interface,omitempty"`
	ForeignKind string `json:"qdisc,omitempty"`
	// Holder is the target whose limit has Claimed the qdisc.
	Holder policy.Target `json:"holder,omitzero"`
}

// Explained puts it into words, as resolving a limit needs it.
func (s Queueing) Explained() policy.Queueing {
	const noFQ = "this kernel has no fq qdisc"
	queueing := policy.Queueing{Qdisc: s.Qdisc, AllowsTree: s.AllowsTree}
	switch s.Obstacle {
	case NoFQ:
		queueing.Obstacle = noFQ
	case NoQdisc:
		queueing.Obstacle = "this kernel has neither the fq nor the htb qdisc"
	case SeveralInterfaces:
		queueing.Obstacle = noFQ + ", and htb cannot share a rate between interfaces"
	case ForeignQdisc:
		queueing.Obstacle, queueing.Remedy = fmt.Sprintf("the root qdisc of %s (%s) is not nettb's", s.Interface, s.ForeignKind), "remove it"
	case Claimed:
		queueing.Obstacle, queueing.Remedy = fmt.Sprintf("the limit on %s already shapes there", s.Holder), "clear it"
	case NoVeth:
		queueing.Obstacle = "this kernel has no veth device, in which arriving packets could wait"
	case NoMirred:
		queueing.Obstacle = "this kernel has no mirred action, to send arriving packets where they could wait"
	case Loopback:
		queueing.Obstacle = fmt.Sprintf("what arrives on %s would lose its route while it waits", s.Interface)
		queueing.Remedy = "limit its egress, which is the same traffic"
	case Decrypted:
		queueing.Obstacle = fmt.Sprintf("what arrives on %s would escape IPsec's checks after it has waited", s.Interface)
		queueing.Remedy = "limit the interface that carries the tunnel"
	case ExternalTunnel:
		queueing.Obstacle = fmt.Sprintf("what arrives on %s, an external tunnel, would lose its key while it waits", s.Interface)
		queueing.Remedy = "limit the interface that carries the tunnel"
	case SwitchPort:
		queueing.Obstacle = fmt.Sprintf("%s is a port of a hardware switch, and its bridge would forward again what has waited", s.Interface)
		queueing.Remedy = "limit the bridge instead"
	case BridgeFirewall:
		queueing.Obstacle = fmt.Sprintf("br_netfilter is on for %s, so packets that wait would miss NAT and connection tracking", s.Interface)
		queueing.Remedy = "limit the bridge's ports instead"
	case SharedFilters:
		queueing.Obstacle = fmt.Sprintf("%s shares its ingress filters with other interfaces, so it cannot have a redirect of its own", s.Interface)
		queueing.Remedy = "remove its ingress_block"
	case NoIFB, Firewall:
		queueing.Obstacle = "an older nettb could not shape here, and `nettb upgrade` tries again"
	case Arrival:
		queueing.Obstacle = "an older nettb set this limit, and it is shaped once a setting changes, as with --mode shape"
	}
	return queueing
}
