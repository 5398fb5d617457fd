package main

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/lab"
)

var containersSuite = suite{
	name: "containers",
	method: "`nettb-cni` or the standard `bandwidth` plugin is chained after `ptp` and caps both directions of a pod, which talks cubic TCP to a machine beyond its host. " +
		"nettb always gets containerd's burst; the standard plugin gets 5 ms or 64 KB except in the first-second row, as it would otherwise limit nothing for seconds. " +
		"Kernel memory is the growth of SUnreclaim, VmallocUsed and Percpu in /proc/meminfo over the ADDs.",
	rows: func() (rows []row) {
		for _, rate := range []float64{10 * mbit, 100 * mbit, gbit} {
			rows = append(rows, podRateRow("upload", rate), podRateRow("download", rate))
		}
		return append(rows, firstSecondRow(), podPingRow(10*mbit), podPingRow(100*mbit), manyPodsRow(), addTimeRow())
	},
}

// workableBurst suits the standard plugin at a rate, in bits.
func workableBurst(rate float64) int { return 8 * max(peerBurst(rate), 1<<16) }

func podRateRow(direction string, rate float64) row {
	return row{
		name: direction + ", " + rateName(rate), load: loadAt(rate),
		entries: againstStandard(workableBurst(rate), func(t *trial, p plugin) sample {
			from, to := t.cappedPod(p, rate)
			if direction == "download" {
				from, to = to, from
			}
			t.startTCP(from, to, lab.TCP{}, 1)
			return sample{t.watch(to, tcpWindow(rate)).tcpRate() / rate}
		}),
		show: showShare, targets: []target{within(2, 0)},
	}
}

func firstSecondRow() row {
	return row{
		name: "first second of a 10 Mbit/s pod",
		entries: againstStandard(containerdBurst, func(t *trial, p plugin) sample {
			inside, outside := t.cappedPod(p, 10*mbit)
			start := time.Now()
			meter := t.startTCP(inside, outside, lab.TCP{}, 1)[0]
			t.sleep(time.Second)
			return sample{meter.Rate(start, start.Add(time.Second)) / mbit}
		}),
		show:    func(s sample) string { return fmt.Sprintf("%.1f Mbit", s[0]) },
		targets: []target{{"at most 13 Mbit", func(r results) bool { return r.own()[0] <= 13 }}},
	}
}

func podPingRow(rate float64) row {
	return row{
		name: "median ping beside the pod's own upload, " + rateName(rate), load: 0.25,
		entries: againstStandard(workableBurst(rate), func(t *trial, p plugin) sample {
			inside, outside := t.cappedPod(p, rate)
			return t.pingBeside(inside, outside, "cubic", 1)
		}),
		show: showPing, targets: []target{quickPing},
	}
}

func addTimeRow() row {
	return row{
		name: "ADD",
		entries: againstStandard(containerdBurst, func(t *trial, with plugin) sample {
			p := t.newPod(t.namespace(), 0)
			return sample{timed(func() { t.chain(p, "ADD", with, 10*mbit) })}
		}),
		rounds: 7, show: showMilliseconds, summary: ratios, targets: []target{atMost(2, "bandwidth plugin")},
	}
}

func manyPodsRow() row {
	return row{
		name: "250 capped namespaces", entries: []entry{{name: "nettb", measure: manyPods}},
		show: func(s sample) string {
			return fmt.Sprintf("%.2f MB each; ADD %.0f ms for the first ten, %.0f ms for the last ten; %.0f objects left", s[0]/1e6, s[1], s[2], s[3])
		},
		targets: []target{
			{"at most 1 MB each", func(r results) bool { return r.own()[0] <= 1e6 }},
			{"last ADD at most 1.5 x first", func(r results) bool { return r.own()[2] <= 1.5*r.own()[1] }},
			{"nothing left after DEL", func(r results) bool { return r.own()[3] == 0 }},
		},
	}
}

func manyPods(t *trial) sample {
	host := t.namespace()
	var pods []*pod
	for number := range shortened(250, 20) {
		pods = append(pods, t.newPod(host, number))
	}
	t.sleep(time.Second)
	before := kernelMemory()
	var times []float64
	for _, p := range pods {
		times = append(times, timed(func() { t.chain(p, "ADD", nettbPlugin(), 10*mbit) }))
	}
	t.sleep(time.Second)
	each := (kernelMemory() - before) / float64(len(pods))

	namespaces := []*lab.Namespace{host}
	for _, p := range pods {
		namespaces = append(namespaces, p.Namespace)
	}
	programs, _ := installed(namespaces)
	for _, p := range pods {
		t.chain(p, "DEL", nettbPlugin(), 10*mbit)
	}
	t.sleep(time.Second)
	_, qdiscs := installed(namespaces)
	left := qdiscs + len(slices.DeleteFunc(programs, unloaded)) + filesBelow(filepath.Join(t.stateDir(), "bpf"))
	return sample{each, median(times[:10]), median(times[len(times)-10:]), float64(left)}
}

func kernelMemory() (bytes float64) {
	for _, name := range []string{"SUnreclaim", "VmallocUsed", "Percpu"} {
		bytes += procBytes("/proc/meminfo", name)
	}
	return bytes
}

// installed finds the programs, and counts the qdiscs that the kernel did not put there itself.
func installed(namespaces []*lab.Namespace) (programs []ebpf.ProgramID, qdiscs int) {
	for _, ns := range namespaces {
		for _, link := range must(ns.Netlink.LinkList()) {
			for _, hook := range []ebpf.AttachType{ebpf.AttachTCXEgress, ebpf.AttachTCXIngress} {
				programs = append(programs, attachedPrograms(ns, link.Attrs().Index, hook)...)
			}
		}
		for _, qdisc := range must(ns.Netlink.QdiscList(nil)) {
			if qdisc.Attrs().Handle != 0 {
				qdiscs++
			}
		}
	}
	return programs, qdiscs
}

func unloaded(id ebpf.ProgramID) bool {
	program, err := ebpf.NewProgramFromID(id)
	if err == nil {
		check(program.Close())
	}
	return err != nil
}

// filesBelow counts pins, leaving out the files that some kernels put in every bpffs.
func filesBelow(dir string) (count int) {
	check(filepath.WalkDir(dir, func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() && filepath.Ext(path) != ".debug" {
			count++
		}
		return err
	}))
	return count
}
