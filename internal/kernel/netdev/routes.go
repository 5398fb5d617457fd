package netdev

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// IsDefault reports whether a route leads to the world at large. A VPN may keep its own in another table,
// or as two halves of the address space.
func IsDefault(route netlink.Route) bool {
	if route.Type != unix.RTN_UNICAST || route.Dst == nil {
		return false
	}
	length, _ := route.Dst.Mask.Size()
	return length <= 1
}

// DefaultDevices lists the interfaces of the default routes, that of the lowest metric first.
func (ns *Namespace) DefaultDevices() (devices []Device, err error) {
	routes, err := Dump(func() (routes []netlink.Route, err error) {
		keep := func(route netlink.Route) bool {
			if IsDefault(route) {
				routes = append(routes, route)
			}
			return true
		}
		err = ns.Do(func() error {
			return netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE, keep)
		})
		return routes, err
	})
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return a.Priority - b.Priority })
	var indexes []int
	for _, route := range routes {
		indexes = append(indexes, route.LinkIndex)
		for _, hop := range route.MultiPath {
			indexes = append(indexes, hop.LinkIndex)
		}
	}
	for i, index := range indexes {
		if index == 0 || slices.Index(indexes, index) < i {
			continue
		}
		if device, err := ns.DeviceAt(index); err == nil && !device.IsLoopback() {
			devices = append(devices, device)
		} else if err != nil && !IsMissing(err) {
			return nil, err
		}
	}
	return devices, nil
}

// DefaultInterfaces is DefaultDevices for the caller's own namespace.
func DefaultInterfaces() (links []netlink.LinkAttrs, err error) {
	finder, err := NewFinder()
	if err != nil {
		return nil, err
	}
	defer finder.Close()
	devices, err := finder.Own.DefaultDevices()
	for _, device := range devices {
		links = append(links, *device.Attrs())
	}
	return links, err
}
