package cni

import (
	"crypto/sha512"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/loader"
)

// The standard bandwidth plugin works on the node's end of a pod's veth. A tbf at its root limits
// the download, and an ingress qdisc sends the upload to a tbf on an ifb device.

// standardDevice returns the ifb device that the standard plugin has made for a pod, or nil.
func standardDevice(pod loader.Pod) netlink.Link {
	name := fmt.Sprintf("bwp%x", sha512.Sum512([]byte(pod.Network+pod.ID)))[:unix.IFNAMSIZ-1]
	if link, err := netlink.LinkByName(name); err == nil && link.Type() == "ifb" {
		return link
	}
	return nil
}

// removeStandardDevice deletes the ifb device of a pod that the standard plugin limited before
// nettb-cni took its place, as that plugin is never called again.
func removeStandardDevice(pod loader.Pod) error {
	if link := standardDevice(pod); link != nil {
		return netlink.LinkDel(link)
	}
	return nil
}

// removeStandardQdiscs must come before removeStandardDevice for a pod that runs: a redirect to a
// deleted device drops every packet.
func removeStandardQdiscs(pod loader.Pod) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	ns, err := finder.Open(pod.Netns)
	if err != nil {
		return err
	}
	inner, err := ns.Device(pod.Interface)
	if err != nil {
		return err
	}
	outer, hasOuter := finder.OuterEnd(inner)
	if !hasOuter || !outer.Namespace.IsOwn() {
		return nil
	}
	qdiscs, err := netlink.QdiscList(outer.Link)
	for _, qdisc := range qdiscs {
		limitsDownload := qdisc.Type() == "tbf" && qdisc.Attrs().Parent == netlink.HANDLE_ROOT
		if limitsDownload || qdisc.Type() == "ingress" && standardDevice(pod) != nil {
			err = errors.Join(err, netlink.QdiscDel(&netlink.GenericQdisc{QdiscAttrs: *qdisc.Attrs(), QdiscType: qdisc.Type()}))
		}
	}
	return err
}
