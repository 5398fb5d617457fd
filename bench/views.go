package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

var viewsSuite = suite{
	name: "views",
	method: "Times are of the whole command. `top` runs in an 80x24 pseudo-terminal over flows that all keep sending; its effect on the packet rate " +
		"is measured with one sender, so that it has a CPU to itself, and counts as none up to 3%. `replay` reads a capture of 1,000 UDP flows " +
		"under a shared and a per-flow limit, and its memory is the peak resident size.",
	rows: func() []row {
		long, short := shortened(2_000_000, 200_000), shortened(200_000, 20_000)
		return []row{{
			name:    "`flows` over 65,536 flows",
			entries: []entry{flowsEntry("nettb", 65536), flowsEntry("6,554 flows", 6554)},
			rounds:  3, summary: ratios,
			show: func(s sample) string { return fmt.Sprintf("%.0f ms (all of them as JSON: %.0f ms)", s[0], s[1]) },
			targets: []target{
				{"at most 200 ms", func(r results) bool { return r.own()[0] <= 200 }},
				atMost(12, "6,554 flows"),
			},
		}, {
			name: "`top` over 10,000 flows, share of a core", entries: []entry{{name: "nettb", measure: topCPU}},
			show: showShare, targets: []target{{"under 5%", func(r results) bool { return r.own()[0] < 0.05 }}},
		}, {
			name:    "`top` over 10,000 flows, packet rate",
			entries: []entry{topPacketRateEntry("nettb", true), topPacketRateEntry("without top", false)},
			rounds:  7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.97, "without top")},
		}, {
			name:    "`replay` of 2,000,000 packets",
			entries: []entry{replayEntry("nettb", long), replayEntry("a tenth of them", short)},
			show:    func(s sample) string { return fmt.Sprintf("%.0f packets/s in %.0f MB", s[0], s[1]/1e6) },
			targets: []target{
				{"at least 200,000 packets/s", func(r results) bool { return r.own()[0] >= 200_000 }},
				{"memory within 1.2 x that of a tenth", func(r results) bool { return r.own()[1] <= 1.2*r.of("a tenth of them")[1] }},
			},
		}}
	},
}

// tracked makes a network whose limit passes everything and has room for some flows.
func (t *trial) tracked(flows int) *lab.Network {
	return t.limited(nettb("--mode", "police", "--rate", bits(aboveLoad), "--max-flows", strconv.Itoa(2*flows)), false)
}

func flowsEntry(name string, flows int) entry {
	return entry{name: name, measure: func(t *trial) sample {
		n := t.tracked(flows)
		must(lab.Frames{Frame: frames(n, smallFrame, 0, flows), Count: flows}.Send(t.ctx, n.Sender))
		table := timed(func() { t.nettb(n.Sender.Namespace, "flows") })
		var text []byte
		all := timed(func() { text = t.nettb(n.Sender.Namespace, "flows", "--json", "--limit", strconv.Itoa(2*flows)) })
		if listed := len(decode[struct{ Flows []struct{} }](text).Flows); listed != flows {
			check(fmt.Errorf("nettb lists %d of %d flows", listed, flows))
		}
		return sample{table, all}
	}}
}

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

func replayEntry(name string, packets int) entry {
	return entry{name: name, measure: func(t *trial) sample {
		n, _ := t.network(false)
		path := filepath.Join(t.dir, "capture.pcap")
		writeCapture(path, frames(n, 1000, 0, 1000), packets)
		cmd := t.nettbCommand("replay", path, "--rate", "400mbit", "--flow-rate", "500kbit", "--json")
		var stdout, stderr bytes.Buffer
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		var peak float64
		elapsed := timed(func() {
			check(n.Sender.Start(cmd))
			// Polled, because the peak that wait reports includes this process's own.
			status := fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)
			for size := procBytes(status, "VmHWM"); size > 0; size = procBytes(status, "VmHWM") {
				peak = size
				time.Sleep(5 * time.Millisecond)
			}
			if err := cmd.Wait(); err != nil {
				check(fmt.Errorf("nettb replay: %w: %s", err, &stderr))
			}
		})
		if v := decode[verdicts](stdout.Bytes()); int(v.Passed.Packets+v.Dropped.Packets) != packets {
			check(fmt.Errorf("nettb replayed %.0f of %d packets", v.Passed.Packets+v.Dropped.Packets, packets))
		}
		return sample{1000 * float64(packets) / elapsed, peak}
	}}
}

// writeCapture writes the heads of 1,000-byte packets that come at 800 Mbit/s.
func writeCapture(path string, frame func(int) []byte, packets int) {
	file := must(os.Create(path))
	defer file.Close()
	buffer := bufio.NewWriter(file)
	capture := pcapgo.NewWriter(buffer)
	check(capture.WriteFileHeader(smallFrame, layers.LinkTypeEthernet))
	start := time.Now()
	for i := range packets {
		at := start.Add(time.Duration(i) * 10 * time.Microsecond)
		check(capture.WritePacket(gopacket.CaptureInfo{Timestamp: at, CaptureLength: smallFrame, Length: 1000}, frame(i)[:smallFrame]))
	}
	check(buffer.Flush())
}
