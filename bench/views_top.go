package main

import (
	"bytes"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

const topFlows = 10_000

// top starts nettb top, waits until it shows the sender's flows, and returns its process id.
func (t *trial) top(n *lab.Network) int {
	screen, terminal, err := pty.Open()
	check(err)
	defer terminal.Close()
	t.cleanup(func() { _ = screen.Close() })
	check(pty.Setsize(screen, &pty.Winsize{Cols: 80, Rows: 24}))
	cmd := t.nettbCommand("top")
	cmd.Env = append(cmd.Env, "TERM=xterm-256color")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	t.daemon(n.Sender.Namespace, cmd)

	shown := make(chan struct{})
	go func() {
		var drawn bytes.Buffer
		for !bytes.Contains(drawn.Bytes(), []byte(n.Receiver.IPv4.String())) {
			if _, err := io.CopyN(&drawn, screen, 1); err != nil {
				return
			}
		}
		close(shown)
		_, _ = io.Copy(io.Discard, screen)
	}()
	select {
	case <-shown:
	case <-time.After(10 * time.Second):
		check(errors.New("top showed no flow in 10 s"))
	}
	return cmd.Process.Pid
}

func topCPU(t *trial) sample {
	n := t.tracked(topFlows)
	t.send(n.Sender, lab.Frames{Frame: frames(n, smallFrame, 0, topFlows), PerSecond: 2 * topFlows})
	t.sleep(time.Second)
	clock := int32(^t.top(n)<<3 | 2) // the process's CPU clock, as clock_getcpuclockid numbers it
	used := func() float64 {
		var now unix.Timespec
		check(unix.ClockGettime(clock, &now))
		return milliseconds(time.Duration(now.Nano()))
	}
	before := used()
	elapsed := timed(func() { t.sleep(shortened(6*time.Second, 2*time.Second)) })
	return sample{(used() - before) / elapsed}
}

func topPacketRateEntry(name string, withTop bool) entry {
	return entry{name: name, measure: func(t *trial) sample {
		n := t.tracked(topFlows)
		t.flood(n, smallFrame, 1, topFlows)
		t.sleep(100 * time.Millisecond)
		if withTop {
			t.top(n)
		}
		return sample{t.watchNow(n.Receiver, time.Second).packetRate()}
	}}
}
