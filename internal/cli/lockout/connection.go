// Package lockout tells whether a change would leave the caller's own SSH connection too slow to use.
package lockout

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// Connection is the SSH connection that the caller came in by.
type Connection struct {
	Client, Server netip.AddrPort
	// Interfaces are those that its packets pass.
	Interfaces []string
}

// Find returns the caller's connection, if it has one. Sudo removes the variable that describes
// it, so the processes above this one are asked too.
func Find() (Connection, bool) {
	for pid := os.Getpid(); pid > 0; {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		variables, _ := proc.Environ()
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(variable, "SSH_CONNECTION="); ok {
				return parse(value)
			}
		}
		stat, _ := proc.Stat()
		pid = stat.PPID
	}
	return Connection{}, false
}

// parse reads "CLIENT PORT SERVER PORT".
func parse(value string) (Connection, bool) {
	fields := strings.Fields(value)
	if len(fields) != 4 {
		return Connection{}, false
	}
	client, _ := netip.ParseAddrPort(net.JoinHostPort(fields[0], fields[1]))
	server, _ := netip.ParseAddrPort(net.JoinHostPort(fields[2], fields[3]))
	if !client.IsValid() || !server.IsValid() {
		return Connection{}, false
	}
	bare := func(end netip.AddrPort) netip.AddrPort {
		return netip.AddrPortFrom(end.Addr().Unmap().WithZone(""), end.Port())
	}
	found := Connection{Client: bare(client), Server: bare(server)}
	found.Interfaces = found.route(client.Addr().Zone())
	return found, true
}

// route names the interface that leads to the client, and all beneath it: a VLAN's parent, and the
// ports of a bond or a bridge. The zone of a link-local address names the first.
func (c Connection) route(zone string) (names []string) {
	routes, err := netlink.RouteGetWithOptions(c.Client.Addr().AsSlice(), &netlink.RouteGetOptions{SrcAddr: c.Server.Addr().AsSlice(), Oif: zone})
	if err != nil || len(routes) == 0 {
		return nil
	}
	links, _ := netdev.Dump(netlink.LinkList)
	for passed := []int{routes[0].LinkIndex}; len(passed) > 0; passed = passed[1:] {
		for _, link := range links {
			switch attrs := link.Attrs(); {
			case attrs.MasterIndex == passed[0] && !slices.Contains(names, attrs.Name):
				passed = append(passed, attrs.Index)
			case attrs.Index == passed[0] && !slices.Contains(names, attrs.Name):
				names = append(names, attrs.Name)
				if attrs.ParentIndex != 0 && attrs.NetNsID < 0 && link.Type() != "veth" {
					passed = append(passed, attrs.ParentIndex)
				}
			}
		}
	}
	return names
}
