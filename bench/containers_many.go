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
