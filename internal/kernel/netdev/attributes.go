package netdev

import (
	"errors"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Attributes are netlink attributes as the kernel wrote them, for what the netlink library does not decode.
type Attributes []byte

// At returns every value at a path of nested attributes.
func (a Attributes) At(path ...uint16) (values [][]byte) {
	if len(path) == 0 {
		return [][]byte{a}
	}
	list, _ := nl.ParseRouteAttr(a) // the kernel wrote them
	for _, attribute := range list {
		if attribute.Attr.Type&nl.NLA_TYPE_MASK == path[0] {
			values = append(values, Attributes(attribute.Value).At(path[1:]...)...)
		}
	}
	return values
}

// Texts is At for values that are strings.
func (a Attributes) Texts(path ...uint16) (texts []string) {
	for _, value := range a.At(path...) {
		texts = append(texts, unix.ByteSliceToString(value))
	}
	return texts
}

// Text returns the first of Texts, or nothing.
func (a Attributes) Text(path ...uint16) string { return append(a.Texts(path...), "")[0] }

// Attributes asks the kernel for all that it tells of the device.
func (d Device) Attributes() (all Attributes, err error) {
	err = d.Namespace.Do(func() error {
		request, header := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK), nl.NewIfInfomsg(unix.AF_UNSPEC)
		header.Index = int32(d.Attrs().Index)
		request.AddData(header)
		messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
		if len(messages) > 0 {
			all = messages[0][header.Len():]
		}
		return err
	})
	return all, err
}

// Nftables lists the objects that a request such as NFT_MSG_GETCHAIN asks for, of one family or,
// with NFPROTO_UNSPEC, of all. A kernel without nftables has none.
func (ns *Namespace) Nftables(request int, family uint8) (objects []Attributes, err error) {
	err = ns.Do(func() error {
		messages, err := Dump(func() ([][]byte, error) {
			dump := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|request, unix.NLM_F_DUMP)
			dump.AddData(&nl.Nfgenmsg{NfgenFamily: family})
			return dump.Execute(unix.NETLINK_NETFILTER, 0)
		})
		for _, message := range messages {
			objects = append(objects, message[nl.SizeofNfgenmsg:])
		}
		return err
	})
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPROTONOSUPPORT) {
		return nil, nil
	}
	return objects, err
}
