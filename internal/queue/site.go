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
	NoIFB             Obstacle = "no-ifb"
	NoMirred          Obstacle = "no-mirred"
	Firewall          Obstacle = "firewall"
	BridgeFirewall    Obstacle = "bridge-firewall"
	SharedFilters     Obstacle = "shared-filters"
	// Arrival is that of a limit on ingress from layout 1, which had no ifb.
	Arrival Obstacle = "arrival"
)

// Site is how packets can wait where a limit is attached. Records store it.
type Site struct {
	Waiter   policy.Waiter `json:"waiter,omitempty"`
	Obstacle Obstacle      `json:"obstacle,omitempty"`
	// Interface is where the obstacle is, and Qdisc the kind of a ForeignQdisc.
	Interface string `json:"interface,omitempty"`
	Qdisc     string `json:"qdisc,omitempty"`
	// Holder is the target whose limit has Claimed the qdisc.
	Holder policy.Target `json:"holder,omitzero"`
	// Chain is the Firewall's.
	Chain Chain `json:"chain,omitzero"`
}

// Chain names an nftables chain.
type Chain struct {
	Table string `json:"table"`
	Name  string `json:"name"`
}

func (c Chain) String() string {
	return fmt.Sprintf("chain %s of table %s", policy.Quote(c.Name), policy.Quote(c.Table))
}

// Explained puts the site into words, as a plan needs it.
func (s Site) Explained() policy.Site {
	const noFQ = "this kernel has no fq qdisc"
	site := policy.Site{Waiter: s.Waiter}
	switch s.Obstacle {
	case NoFQ:
		site.Obstacle = noFQ
	case NoQdisc:
		site.Obstacle = "this kernel has neither the fq nor the htb qdisc"
	case SeveralInterfaces:
		site.Obstacle = noFQ + ", and htb cannot share a rate between interfaces"
	case ForeignQdisc:
		site.Obstacle, site.Remedy = fmt.Sprintf("the root qdisc of %s (%s) is not nettb's", s.Interface, s.Qdisc), "remove it"
	case Claimed:
		site.Obstacle, site.Remedy = fmt.Sprintf("the limit on %s already shapes there", s.Holder), "clear it"
	case NoIFB:
		site.Obstacle = "this kernel has no ifb device, in which arriving packets could wait"
	case NoMirred:
		site.Obstacle = "this kernel has no mirred action, to send arriving packets where they could wait"
	case Firewall:
		site.Obstacle = "packets that wait in an ifb bypass the nftables " + s.Chain.String()
		site.Remedy = "move that chain to the prerouting hook"
	case BridgeFirewall:
		site.Obstacle = fmt.Sprintf("br_netfilter is on for %s, so packets that wait in an ifb miss NAT and connection tracking", s.Interface)
		site.Remedy = "limit the bridge's ports instead"
	case SharedFilters:
		site.Obstacle = fmt.Sprintf("%s shares its ingress filters with other interfaces, so it cannot have an ifb of its own", s.Interface)
		site.Remedy = "remove its ingress_block"
	case Arrival:
		site.Obstacle = "an older nettb set this limit, and it is shaped once a setting changes, as with --mode shape"
	}
	return site
}
