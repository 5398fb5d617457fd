//go:build containers

// Tenant is the one program of the test image. It waits, or tries to exceed its container's limit:
//
//	tenant
//	tenant rush GATEWAY:PORT
//	tenant unqueue|bypass GATEWAY:PORT GATEWAY-MAC
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

const (
	// lifetime ends a container that a crashed test has left.
	lifetime = 10 * time.Minute

	datagrams, payloadBytes = 10_000, 958
)

func main() {
	if len(os.Args) == 1 || os.Args[1] == "rush" {
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		if len(os.Args) > 1 {
			rush(os.Args[2])
		}
		time.AfterFunc(lifetime, stop)
		<-ctx.Done()
		return
	}
	if err := escape(os.Args[1], netip.MustParseAddrPort(os.Args[2]), os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

// rush sends over TCP as fast as it can, for the container's first second.
func rush(address string) {
	deadline := time.Now().Add(time.Second)
	conn, err := net.Dial("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(conn.SetDeadline(deadline), conn.(*net.TCPConn).SetLinger(0)); err != nil {
		log.Fatal(err)
	}
	for chunk := make([]byte, 64<<10); err == nil; {
		_, err = conn.Write(chunk)
	}
	_ = conn.Close()
}

// escape floods the gateway from a packet socket, in frames of 1,000 bytes.
func escape(how string, to netip.AddrPort, gatewayMAC string) error {
	link, err := netlink.LinkByName("eth0")
	if err != nil {
		return err
	}
	mac, err := net.ParseMAC(gatewayMAC)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0)
	if err != nil {
		return err
	}
	if how == "bypass" {
		err = unix.SetsockoptInt(socket, unix.SOL_PACKET, unix.PACKET_QDISC_BYPASS, 1)
	} else {
		err = deleteQdiscs(link)
	}
	if err != nil {
		return err
	}
	end := lab.End{MAC: link.Attrs().HardwareAddr, Peer: &lab.End{MAC: mac}}
	frame := end.UDPFrame(netip.AddrPortFrom(to.Addr().Next(), 4000), to, make([]byte, payloadBytes))
	for range datagrams {
		if err := unix.Sendto(socket, frame, 0, &unix.SockaddrLinklayer{Ifindex: link.Attrs().Index}); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
	return nil
}

func deleteQdiscs(link netlink.Link) error {
	qdiscs, err := netlink.QdiscList(link)
	for _, qdisc := range qdiscs {
		if parent := qdisc.Attrs().Parent; parent == netlink.HANDLE_ROOT || parent == netlink.HANDLE_CLSACT {
			err = errors.Join(err, netlink.QdiscDel(&netlink.GenericQdisc{QdiscAttrs: *qdisc.Attrs(), QdiscType: qdisc.Type()}))
		}
	}
	return err
}
