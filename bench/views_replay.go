package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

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
