package main

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var nestingSuite = suite{
	name: "nesting",
	method: "Forwarded traffic goes to one address for each busy level or subscriber, and parts are measured as in `share`. \"Fullest\" is the most " +
		"that any level passed of its rate. htb has a class for each, whose own rate is its part while all are busy. A game sends 100 bytes every " +
		"20 ms to the last busy address, and its delay is the 99th percentile, less the median on the idle link. An emulated guest runs only the rows with TCP.",
	rows: func() []row {
		rows := slices.Concat(ruleTreeRows(), siteTreeRows(), []row{groupRow()})
		if emulated {
			return rows
		}
		return append(rows, manySitesRow(), sitesPacketRateRow())
	},
}

// node is a rule, a site or a subscriber. Its rates are parts of the whole, and one with none has no cap.
type node struct {
	name, parent string
	rate         float64
	// flags are a rule's further ones, and minimum is a subscriber's.
	flags        string
	minimum      float64
	isSubscriber bool
	// busy is its own traffic, if it is due a part. least and prio are for htb.
	busy       traffic
	due, least float64
	prio       int
}

type tree []node

func ruleTreeRows() []row {
	var caps, weights tree
	for level, left := 1, 1.0; level <= 6; level++ {
		name, parent := fmt.Sprint("r", level), fmt.Sprint("r", level-1)
		caps = append(caps, node{name: name, parent: parent, rate: 1 - 0.1*float64(level), flags: "--priority high", busy: flows(4), due: 0.1, prio: 6 - level})
		left *= 0.75
		weights = append(weights, node{name: name, parent: parent, flags: "--weight 3", busy: flows(1 + 7*(level%2)), due: left / 4})
	}
	caps[5].due, weights[5].due = 0.4, 4*weights[5].due
	return []row{
		treeRow("six levels that are all full", slices.Concat(tree{{name: "r0", busy: flows(4), due: 0.1, prio: 6}}, caps)),
		treeRow("weights 1 and 3 at each of six levels", slices.Concat(tree{{name: "r0", busy: flows(4), due: 0.25}}, weights)),
		treeRow("weights beside idle shares, a guarantee and a priority", tree{
			{name: "r0", least: 0.1},
			{name: "idle", parent: "r0", flags: "--weight 2", least: 0.3},
			{name: "a", parent: "r0", flags: "--weight 1"},
			{name: "a1", parent: "a", flags: "--weight 1", busy: flows(16), due: 0.1125},
			{name: "a2", parent: "a", flags: "--weight 3", busy: flows(1), due: 0.3375},
			{name: "a3", parent: "a", flags: "--weight 4"},
			{name: "b", parent: "r0", flags: "--weight 1"},
			{name: "b1", parent: "b", flags: "--priority low --min-rate 10%", busy: flows(1), due: 0.1, prio: 1},
			{name: "b2", parent: "b", flags: "--priority high", busy: flows(8), due: 0.45},
		}),
	}
}

func siteTreeRows() []row {
	levels := tree{{name: "s0"}, {name: "s1", parent: "s0", rate: 4}, {name: "s2", parent: "s1", rate: 3}, {name: "s3", parent: "s2", rate: 2},
		{name: "s4", parent: "s3", rate: 1.5}, {name: "tower", parent: "s4", rate: 1}}
	subscriber := func(site string, busy traffic, minimum, due float64) node {
		return node{parent: site, isSubscriber: true, busy: busy, minimum: minimum, due: due}
	}
	sites := func(east float64, subscribers ...node) tree {
		return slices.Concat(levels, tree{{name: "east", parent: "tower", rate: east}, {name: "west", parent: "tower", rate: 0.9}}, subscribers)
	}
	return []row{
		treeRow("a full tower: 1, 1, 1 and 30 TCP", sites(0.9,
			subscriber("east", flows(1), 0, 0.25), subscriber("west", flows(1), 0, 0.25), subscriber("east", flows(1), 0, 0.25), subscriber("east", flows(30), 0, 0.25))),
		treeRow("a full tower: 1 TCP with a minimum of 40%, a flood and 16 TCP", sites(0.9,
			subscriber("west", flows(1), 0.4, 0.6), subscriber("east", udpFlood, 0, 0.2), subscriber("east", flows(16), 0, 0.2))),
		treeRow("a full access point below a full tower", sites(0.3,
			subscriber("west", flows(2), 0, 0.35), subscriber("west", flows(8), 0, 0.35), subscriber("east", flows(1), 0, 0.15), subscriber("east", flows(16), 0, 0.15))),
	}
}

// addressOf is where a node's own traffic goes.
func addressOf(index int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 2, byte(10 + index)}) }

// below adds up a figure of a node and of all below it.
func (t tree) below(index int, figure func(int) float64) float64 {
	sum := figure(index)
	for i := range t {
		if t[i].parent == t[index].name && t[index].name != "" {
			sum += t.below(i, figure)
		}
	}
	return sum
}

// limiter makes the first node the target. With subscribers, the other nodes are sites.
func (t tree) limiter(rate float64) limiter {
	return limiter{name: "nettb", install: func(trial *trial, end *lab.End) {
		sites, subscribers, hasSites := "name,parent,down,up\n", []string{}, t[len(t)-1].isSubscriber
		if !hasSites {
			nettb("--rate", bits(rate)).install(trial, end)
		}
		for i, n := range t {
			own, parent := "none", "none"
			if n.rate > 0 {
				own = bits(n.rate * rate)
			}
			if n.parent != t[0].name {
				parent = n.parent
			}
			switch {
			case i == 0:
			case n.isSubscriber:
				subscribers = append(subscribers, fmt.Sprintf("%s,%[1]s,%s,,%s,,%s", addressOf(i), bits(2*rate), bits(n.minimum*rate), n.parent))
			case hasSites:
				sites += fmt.Sprintf("%s,%s,%s,%[3]s\n", n.name, strings.TrimPrefix(parent, "none"), own)
			case n.due > 0:
				n.flags += " --dst " + addressOf(i).String()
				fallthrough
			default:
				nettb(append([]string{"--rule", n.name, "--parent", parent, "--rate", own}, strings.Fields(n.flags)...)...).install(trial, end)
			}
		}
		if hasSites {
			nettb("--subscribers", trial.subscriberFile(len(subscribers), "", subscribers...), "--sites", trial.file("sites.csv", sites)).install(trial, end)
		}
	}}
}

func (t tree) htb(rate float64) limiter {
	script := "qdisc add dev DEV root handle 1: htb\n"
	class := func(id, parent string, least, most float64, prio int) {
		script += fmt.Sprintf("class add dev DEV parent 1:%s classid 1:%s htb rate %s ceil %s burst %[5]d cburst %[5]d prio %d quantum %d\n",
			parent, id, bits(max(least, 0.001)*rate), bits(most*rate), peerBurst(rate), prio, int(max(least, 0.02)*288000))
	}
	ids := map[string]string{}
	idle := t.below(0, func(i int) float64 { return t[i].least })
	least := func(i int) float64 { return t[i].least + t[i].due*(1-idle) }
	for i, n := range t {
		leaf, parent := fmt.Sprint(100+i), ids[n.parent]
		if !n.isSubscriber {
			ids[n.name], parent = fmt.Sprint(1+i), fmt.Sprint(1+i)
			class(parent, ids[n.parent], t.below(i, least), cmp.Or(n.rate, 1), 0)
		}
		if n.due > 0 {
			class(leaf, parent, least(i), 1, n.prio)
			script += fmt.Sprintf("filter add dev DEV parent 1: protocol ip u32 match ip dst %s flowid 1:%s\n", addressOf(i), leaf)
			if hasCodel() {
				script += fmt.Sprintf("qdisc add dev DEV parent 1:%s fq_codel\n", leaf)
			}
		}
	}
	return tc("htb", script)
}

// treeRow measures the busy nodes' parts, then their total, the fullest level, and a game's delay.
func treeRow(name string, nodes tree) row {
	rate := sharedRate()
	var busy []int
	var due sample
	for i, n := range nodes {
		if n.due > 0 {
			busy, due = append(busy, i), append(due, n.due)
		}
	}
	measure := func(t *trial, l limiter) sample {
		n := t.limited(l, true)
		for _, i := range busy {
			moreAddress(n, addressOf(i).As4()[3])
		}
		t.ready()
		start, last := time.Now(), *n.Receiver
		last.IPv4 = addressOf(busy[len(busy)-1])
		game := t.startTimed(&lab.Network{Sender: n.Sender, Receiver: &last}, 0, 100, 1, 20*time.Millisecond)
		t.sleep(300 * time.Millisecond)
		idle := game.delay(start, time.Now(), 0.5)
		var meters []*lab.Meter
		for _, i := range busy {
			to := *n.Receiver
			to.IPv4 = addressOf(i)
			meters = append(meters, nodes[i].busy.start(t, &lab.Network{Sender: n.Sender, Receiver: &to}, 0, rate))
		}
		t.sleep(settling + time.Second)
		w := t.watchNow(n.Receiver, shortened(2*shareWindow, time.Second))
		parts, fullest := w.shares(meters, rate), 0.0
		byNode := map[int]float64{}
		for i, part := range parts {
			byNode[busy[i]] = part
		}
		partOf := func(i int) float64 { return byNode[i] }
		for i := range nodes {
			fullest = max(fullest, nodes.below(i, partOf)/cmp.Or(nodes[i].rate, 1))
		}
		return append(parts, nodes.below(0, partOf), fullest, game.delay(w.from, w.to, 0.99)-idle)
	}
	count := len(due)
	return row{
		name: fmt.Sprintf("%s, %s", name, rateName(rate)), load: max(loadAt(rate), 1.0/4),
		entries: against(measure, nodes.limiter(rate), nodes.htb(rate)),
		show: func(s sample) string {
			return fmt.Sprintf("%s, total %.1f%%, fullest %.1f%%, game %.1f ms", listParts("%.1f", s[:count]), 100*s[count], 100*s[count+1], s[count+2])
		},
		targets: []target{
			partsWithin3Points(due), between("total at least 97%", count, 0.97, 2), between("no level over 101%", count+1, 0, 1.01),
			between("game at most 5 ms", count+2, -1, 5),
		},
	}
}

func listParts(format string, parts sample) string {
	var texts []string
	for _, part := range parts {
		texts = append(texts, fmt.Sprintf(format, 100*part))
	}
	return strings.Join(texts, ", ") + "%"
}

func partsWithin3Points(due sample) target {
	return target{listParts("%.0f", due) + ", within 3 points", func(r results) bool {
		return slices.EqualFunc(r.own()[:len(due)], due, func(got, want float64) bool { return math.Abs(got-want) <= 0.03 })
	}}
}

// groupRow has five interfaces of one router in a group.
func groupRow() row {
	const members = 5
	rate := sharedRate()
	measure := func(t *trial) sample {
		n, first := t.network(true)
		ends := []*lab.End{n.Receiver}
		for i := 1; i < members; i++ {
			_, far, err := lab.Connect(first.Namespace, fmt.Sprint("out", i), t.namespace(), "eth0", byte(2+i), lab.Options{Silent: true})
			check(err)
			check(far.RouteViaPeer())
			ends = append(ends, far)
		}
		t.nettb(first.Namespace, "set", "group:tenant", "--rate", bits(rate))
		t.nettb(first.Namespace, "set", "out*", "--group", "tenant")
		t.ready()
		var meters []*lab.Meter
		for i, end := range ends {
			meters = append(meters, flows([]int{16, 1, 1, 4, 1}[i]).start(t, &lab.Network{Sender: n.Sender, Receiver: end}, 0, rate))
		}
		t.sleep(settling + time.Second)
		parts, total := t.watchNow(n.Receiver, shortened(4*shareWindow, time.Second)).shares(meters, rate), 0.0
		for _, part := range parts {
			total += part
		}
		return append(parts, total)
	}
	return row{
		name: "a group of five interfaces: 16, 1, 1, 4 and 1 TCP, " + rateName(rate), load: max(loadAt(rate), 1.0/4), entries: []entry{{name: "nettb", measure: measure}},
		show:    func(s sample) string { return listParts("%.1f", s[:members]) + ", total " + showShare(s[members:]) },
		targets: []target{partsWithin3Points(slices.Repeat(sample{1.0 / members}, members)), within(1, members)},
	}
}
