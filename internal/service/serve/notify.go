package serve

import (
	"fmt"
	"net"
	"os"
)

// notifyReady tells systemd, if that started the service, that the limits are in force.
func notifyReady() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
	}
	if err != nil {
		return fmt.Errorf("tell systemd that the service is ready: %w", err)
	}
	return nil
}
