package run

import (
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// defaultInterfaces lists the indexes of the interfaces of the default routes. A VPN may keep its own in
// another table, or as two halves of the address space.
func defaultInterfaces() (indexes []int, err error) {
	routes, err := netdev.Dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	for _, route := range routes {
		if route.Type != unix.RTN_UNICAST || route.Dst == nil {
			continue
		}
		if length, _ := route.Dst.Mask.Size(); length <= 1 {
			indexes = append(indexes, route.LinkIndex)
			for _, hop := range route.MultiPath {
				indexes = append(indexes, hop.LinkIndex)
			}
		}
	}
	return indexes, nil
}
