package main

import (
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/metricstest"
)

func addTimeRow() row {
	stub := entry{name: stubbedName, peer: true, measure: func(t *trial) sample {
		with := nettbPlugin()
		with.path = t.stubbed("nettb-cni")
		return addTime(t, with)
	}}
	return row{
		name: "CNI ADD with both limits", entries: append(againstStandard(containerdBurst, addTime), stub),
		rounds: 9, show: showMilliseconds, summary: ratios, targets: []target{atMost(4, "bandwidth plugin")},
	}
}

// addTime times a node's second pod, as the first also mounts the bpffs.
func addTime(t *trial, with plugin) sample {
	host := t.namespace()
	first, second := t.newPod(host, 0), t.newPod(host, 1)
	t.chain(first, "ADD", with, 10*mbit)
	return sample{timed(func() { t.chain(second, "ADD", with, 10*mbit) })}
}

func manyInterfacesRow() row {
	return row{
		name: "`serve` with 500 interfaces",
		entries: []entry{
			{name: "nettb", measure: func(t *trial) sample { return manyInterfaces(t, filepath.Join(*binDir, "nettb")) }},
			{name: stubbedName, peer: true, measure: func(t *trial) sample { return manyInterfaces(t, t.stubbed("nettb")) }},
		},
		show: func(s sample) string {
			return fmt.Sprintf("ready in %.1f s; a scrape takes %.2f s", s[0]/1000, s[1]/1000)
		},
		targets: []target{
			{"ready in 4 s", func(r results) bool { return r.own()[0] <= 4000 }},
			{"a scrape in 0.3 s", func(r results) bool { return r.own()[1] <= 300 }},
		},
	}
}

// manyInterfaces times `serve` until it tells systemd that it is ready, and then its metrics.
func manyInterfaces(t *trial, program string) sample {
	const address = "127.0.0.1:9847"
	host, count := t.namespace(), shortened(500, 20)
	for i := range count {
		veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: fmt.Sprint("far", i)}
		veth.Name, veth.Flags = fmt.Sprint("near", i), net.FlagUp
		check(host.Netlink.LinkAdd(veth))
	}
	systemd := must(net.ListenPacket("unixgram", filepath.Join(t.dir, "notify")))
	defer systemd.Close()
	serve := t.command(program, "serve", "--listen", address, "--config", t.config("policy", "near*", "rate: 100mbit"))
	serve.Env = append(serve.Env, "NOTIFY_SOCKET="+systemd.LocalAddr().String())
	ready := timed(func() {
		t.daemon(host, serve)
		check(systemd.SetDeadline(time.Now().Add(2 * time.Minute)))
		_, _, err := systemd.ReadFrom(make([]byte, 64))
		check(err)
	})
	var scrapes []float64
	for range shortened(11, 3) { // the first few meet the passes that follow a start
		var page string
		t.sleep(500 * time.Millisecond)
		scrapes = append(scrapes, timed(func() { page = must(metricstest.Get(host, "http://"+address+"/metrics")) }))
		if strings.Count(page, `state="enforced",target="near`) != count || strings.Count(page, "\nnettb_flow_table_entries{") != count {
			check(errors.New("the metrics do not list every limit"))
		}
	}
	return sample{ready, median(scrapes)}
}
