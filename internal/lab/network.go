package lab

import "errors"

// Network is a ready topology. Sender and Receiver are both named eth0, and each
// has default routes towards the other.
type Network struct {
	Sender, Receiver *End
	// RouterIn ("in0") faces the sender and RouterOut ("out0") the receiver.
	// They share a namespace, and are nil in a Pair.
	RouterIn, RouterOut *End

	namespaces []*Namespace
}

// Pair builds sender (10.0.1.1) - receiver (10.0.1.2).
func Pair(options Options) (*Network, error) {
	return build(2, func(n *Network, ns []*Namespace) (err error) {
		n.Sender, n.Receiver, err = Connect(ns[0], "eth0", ns[1], "eth0", 1, options)
		return err
	})
}

// Routed builds sender (10.0.1.1) - router (10.0.1.2, 10.0.2.1) - receiver (10.0.2.2).
func Routed(options Options) (*Network, error) {
	return build(3, func(n *Network, ns []*Namespace) (err error) {
		router := ns[1]
		if n.Sender, n.RouterIn, err = Connect(ns[0], "eth0", router, "in0", 1, options); err != nil {
			return err
		}
		if n.RouterOut, n.Receiver, err = Connect(router, "out0", ns[2], "eth0", 2, options); err != nil {
			return err
		}
		return errors.Join(router.Sysctl("net/ipv4/ip_forward", "1"), router.Sysctl("net/ipv6/conf/all/forwarding", "1"))
	})
}

func build(namespaces int, wire func(*Network, []*Namespace) error) (_ *Network, err error) {
	n := &Network{}
	defer func() {
		if err != nil {
			n.Close()
		}
	}()
	for range namespaces {
		ns, err := NewNamespace()
		if err != nil {
			return nil, err
		}
		n.namespaces = append(n.namespaces, ns)
	}
	if err := wire(n, n.namespaces); err != nil {
		return nil, err
	}
	if err := errors.Join(n.Sender.RouteViaPeer(), n.Receiver.RouteViaPeer()); err != nil {
		return nil, err
	}
	return n, nil
}

// Close lets go of the network's namespaces.
func (n *Network) Close() {
	for _, ns := range n.namespaces {
		ns.Close()
	}
}
