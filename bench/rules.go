package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nettb/nettb/internal/lab"
)

var rulesSuite = suite{
	name: "rules",
	method: "Policies are files given to `nettb apply` or `nettb serve`. The operator's is 100 Mbit/s for the interface, a free LAN, 10 Mbit/s for backups " +
		"and 20 Mbit/s for each customer address, measured over 10 s with TCP, and with 200 Mbit/s of UDP to the LAN. " +
		"Packet rates are measured as in the speed suite, with traffic that only the last rule or filter matches.",
	rows: func() []row {
		many, one := applied(rulesPolicy("police", 1000)), applied(rulesPolicy("police", 1)).named("1 rule")
		return []row{classesRow(), fullInterfaceRow(), takingTurns(row{
			name:    "established flows, 1,000 rules",
			entries: against(packetRate(1000), many, one, htbFilters(1000)),
			rounds:  7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.95, "1 rule")},
		}), takingTurns(row{
			name:    "a new flow with each packet, 1,000 rules",
			entries: against(packetRate(endless), many, one),
			rounds:  3, show: showPacketRate, summary: ratios,
		}), switchRow(), applyTimeRow("police"), applyTimeRow("auto"), newInterfaceRow()}
	},
}

// config writes a file with one limit, given as the inside of a YAML flow mapping.
func (t *trial) config(name, target, limit string) string {
	path := filepath.Join(t.dir, name+".yaml")
	check(os.WriteFile(path, fmt.Appendf(nil, "version: 1\nlimits: [{target: %q, %s}]\n", target, limit), 0o600))
	return path
}

func applied(limit string) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		t.nettb(end.Namespace, "apply", "-f", t.config("policy", end.Name, limit))
	}}
}

// ruleAddress is the destination that rule i of count matches: the receiver's for the last.
func ruleAddress(i, count int) string {
	if i == count-1 {
		return "10.0.1.2"
	}
	return fmt.Sprintf("172.16.%d.%d", i/256, i%256)
}

func rulesPolicy(mode string, count int) string {
	var rules []string
	for i := range count {
		rules = append(rules, fmt.Sprintf("{name: r%d, dst: %s, rate: %s}", i, ruleAddress(i, count), bits(aboveLoad)))
	}
	return fmt.Sprintf("mode: %s, rules: [%s]", mode, strings.Join(rules, ",\n  "))
}

func htbFilters(count int) limiter {
	script := []string{htbRoot}
	for i := range count {
		script = append(script, htbClass(i+2, aboveLoad),
			fmt.Sprintf("filter add dev DEV parent 1: protocol ip prio 1 u32 match ip dst %s flowid 1:%x\n", ruleAddress(i, count), i+2))
	}
	return tc("htb with 1,000 u32 filters", strings.Join(script, ""))
}
