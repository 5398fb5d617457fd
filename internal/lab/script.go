package lab

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"time"
)

// Script is a bulk TCP transfer that another program makes, for a limit that picks out processes.
type Script struct {
	*Meter
	// Args run a shell whose child transfers until the context ends. Its output must go to the Script.
	Args []string
}

// NewScript starts a server on the far end, for a script that uploads to it or downloads from it.
// The server has the congestion control of t, and the script that of the machine.
func (t TCP) NewScript(ctx context.Context, far *End, isDownload bool) (*Script, error) {
	var listener net.Listener
	err := far.Do(func() (err error) {
		listener, err = (&net.ListenConfig{Control: t.setCongestion}).Listen(ctx, "tcp", netip.AddrPortFrom(far.IPv4, 0).String())
		return err
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	command := map[bool]string{false: "cat /dev/zero >", true: "cat <"}[isDownload]
	socket := fmt.Sprintf("/dev/tcp/%s/%d", far.IPv4, listener.Addr().(*net.TCPAddr).Port)
	script := &Script{NewMeter(), []string{"bash", "-c", command + socket + " 2>/dev/null; exit 0"}}
	go func() {
		accepted, err := listener.Accept()
		if err != nil {
			return
		}
		conn := accepted.(*net.TCPConn)
		context.AfterFunc(ctx, func() { _, _ = conn.SetLinger(0), conn.Close() })
		if isDownload {
			_ = write(conn, math.MaxInt64)
		} else {
			_ = discard(conn, math.MaxInt64, script.Meter)
		}
	}()
	return script, nil
}

// Write meters what a download prints, as the full segments that it came in.
func (s *Script) Write(payload []byte) (int, error) {
	const frame, mss = 1514, 1448
	s.Add(time.Now(), len(payload)*frame/mss)
	return len(payload), nil
}
