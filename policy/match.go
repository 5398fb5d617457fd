package policy

import (
	"net/netip"
	"path"
	"slices"
	"strings"
)

// A Match selects a rule's packets. Every field that is set must hold, and any
// item of a list may.
type Match struct {
	Src   []netip.Prefix `json:"src,omitempty"`
	Dst   []netip.Prefix `json:"dst,omitempty"`
	Proto []Proto        `json:"proto,omitempty"`
	// Ports match only the protocols for which [Proto.HasPorts] holds.
	Sport []PortRange `json:"sport,omitempty"`
	Dport []PortRange `json:"dport,omitempty"`
	Mark  Mark        `json:"mark,omitzero"`
	// Cgroup is a clean path below the cgroup v2 root, with a leading slash.
	// It matches the whole subtree. A systemd unit's bare name is found in whichever slice has it.
	Cgroup string `json:"cgroup,omitempty"`
	DSCP   []DSCP `json:"dscp,omitempty"`
	SrcMAC []MAC  `json:"src-mac,omitempty"`
	DstMAC []MAC  `json:"dst-mac,omitempty"`
	// From matches forwarded traffic by where it came from, whatever NAT has done to it since.
	From []Sender `json:"from,omitempty"`
	// Site matches the packets of the subscribers who have one of these sites.
	Site []SiteName `json:"site,omitempty"`
	// User matches the local sockets that these users have opened.
	User []User `json:"user,omitempty"`
	// When matches at these local times.
	When []When `json:"when,omitempty"`
}

// IsZero reports whether no matcher is set. Such a rule is met only as a parent.
func (m Match) IsZero() bool { return m.equal(Match{}) }

func (m Match) equal(other Match) bool {
	return equal(matchKeys, holder{match: &m}, holder{match: &other})
}

func (m Match) clone() Match {
	for i := range matchKeys {
		matchKeys[i].unshare(holder{match: &m})
	}
	return m
}

// IsInHeaders reports whether the packet alone decides every matcher that is set.
func (m Match) IsInHeaders() bool {
	return !slices.ContainsFunc(m.Matchers(), func(s Setting) bool { return !KeyNamed(s.Key).IsInHeaders })
}

func (m Match) hasPorts() bool { return len(m.Sport)+len(m.Dport) > 0 }

// families returns the address families that both Src and Dst admit.
func (m Match) families() (ipv4, ipv6 bool) {
	admits := func(is4 bool) bool {
		inFamily := func(p netip.Prefix) bool { return p.Addr().Is4() == is4 }
		return (len(m.Src) == 0 || slices.ContainsFunc(m.Src, inFamily)) &&
			(len(m.Dst) == 0 || slices.ContainsFunc(m.Dst, inFamily))
	}
	return admits(true), admits(false)
}

// parseCgroup accepts a path with or without the usual mount point in front.
func parseCgroup(text string) (string, error) {
	const (
		mountPoint = "/sys/fs/cgroup"
		longest    = 4095
		example    = "write a unit such as backup.service, or a path such as system.slice/backup.service"
	)
	clean := path.Clean("/" + strings.TrimSpace(text))
	if !isPrintable(clean) || len(clean) > longest || strings.HasSuffix(clean, " ") || strings.Contains(text, " //") ||
		slices.Contains(strings.Split(strings.TrimSpace(text), "/"), "..") {
		return "", refuse(text, "is not a cgroup: %s", example)
	}
	for strings.HasPrefix(clean+"/", mountPoint+"/") {
		clean = clean[len(mountPoint):]
	}
	if len(clean) <= 1 {
		return "", refuse(text, "is the root cgroup, which holds every process: %s", example)
	}
	return clean, nil
}
