package cli

import (
	"strings"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/run"
)

type runJSON struct {
	Command        string `json:"command"`
	Bits           uint64 `json:"rate_bits_per_second,omitzero"`
	Packets        uint64 `json:"rate_packets_per_second,omitzero"`
	IngressBits    uint64 `json:"ingress_rate_bits_per_second,omitzero"`
	IngressPackets uint64 `json:"ingress_rate_packets_per_second,omitzero"`
}

func encodeRuns(runs []run.Summary) (encoded []runJSON) {
	for _, each := range runs {
		one := runJSON{Command: each.Command, Bits: each.Rate.PerSecond, IngressBits: each.IngressRate.PerSecond}
		if each.Rate.Packets {
			one.Bits, one.Packets = 0, one.Bits
		}
		if each.IngressRate.Packets {
			one.IngressBits, one.IngressPackets = 0, one.IngressBits
		}
		encoded = append(encoded, one)
	}
	return encoded
}

func (a *app) printRuns(runs []run.Summary) {
	var names []string
	for _, each := range runs {
		var rates []string
		if !each.IngressRate.IsZero() {
			rates = append(rates, each.IngressRate.String()+" down")
		}
		if !each.Rate.IsZero() {
			rates = append(rates, each.Rate.String()+" up")
		}
		names = append(names, each.Command+" at "+strings.Join(rates, " and "))
	}
	if names != nil {
		a.printHeadline(display.Cyan, "Under nettb run", listSome(names))
	}
}
