package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/policy"
)

// A capture from several CPUs is often out of order by less than this.
const usualDisorder = 10 * time.Millisecond

// oddities is what a replay has met that its reader should know of.
type oddities struct {
	records, played      int
	unchosen, unknown    int               // records skipped for their address, and for their link type
	unknownLinks         []layers.LinkType // the first few
	offloaded, cutShort  int
	hasSent, hasReceived bool
	hasCooked            bool
	device               int // of the last packet
	hasSeveralDevices    bool
	disorder             time.Duration
	tableUse
	end error // why there were no more records
}

func (o *oddities) note(f frame, h headers, segments int) {
	o.hasSeveralDevices = o.hasSeveralDevices || o.played > 0 && f.device != o.device
	o.device = f.device
	o.played++
	o.hasCooked = o.hasCooked || f.isCooked
	o.hasSent, o.hasReceived = o.hasSent || f.direction == sent, o.hasReceived || f.direction == received
	if segments > 1 {
		o.offloaded++
	}
	if len(f.data) < min(h.needed, f.length) {
		o.cutShort++
	}
}

func (o *oddities) noteUnknown(link layers.LinkType) {
	const mostNamed = 5
	if o.unknown++; len(o.unknownLinks) < mostNamed && !slices.Contains(o.unknownLinks, link) {
		o.unknownLinks = append(o.unknownLinks, link)
	}
}

func (o *oddities) describeUnknown() string {
	var links []string
	for _, link := range o.unknownLinks {
		links = append(links, describeLink(link))
	}
	return strings.Join(links, " or ")
}

func (o *oddities) warnings(options Options) (warnings []string) {
	warn := func(applies bool, format string, args ...any) {
		if applies {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(!errors.Is(o.end, io.EOF), "%s after %s; this is the result so far", describeEnd(o.end), display.Plural(o.records, "packet"))
	warn(o.records == 0 && errors.Is(o.end, io.EOF), "the capture holds no packets")
	warn(o.unchosen > 0 && o.played == 0, "--only-src or --only-dst skips all of the capture's %s", display.Plural(o.records, "packet"))
	warn(o.unknown > 0, "skipped %s of link type %s, which replay does not read", display.Plural(o.unknown, "packet"), o.describeUnknown())
	warn(o.hasSent && o.hasReceived, "the capture holds both sent and received packets, and all are charged; "+
		"pick a direction with --only-src or --only-dst, or capture with `tcpdump -Q out`")
	warn(o.hasSeveralDevices, "the capture is of several interfaces, and a packet is charged once for each that it crossed; "+
		"capture on the one that the limit is for")
	warn(o.hasCooked && usesDstMAC(options.Resolved), "a capture of `-i any` does not record the destination's MAC address, so dst-mac sees all zeros; "+
		"capture on one interface")
	warn(o.disorder > usualDisorder, "packets are out of order by up to %s, and a late one is replayed at the time of the one before it; "+
		"sort the capture with reordercap", display.Duration(o.disorder))
	warn(o.offloaded > 0, "charged %s above the MTU of %d as segments; set --mtu if the link's is larger",
		display.Plural(o.offloaded, "offloaded packet"), options.MTU)
	warn(o.cutShort > 0, "the snap length cuts into the headers of %s, so flows and rules may be wrong; capture with `tcpdump -s 128` or more",
		display.Plural(o.cutShort, "packet"))
	warn(o.evicted > 0, "the flow table lost %s; the totals count every packet, but not the list of flows; raise --max-flows",
		display.Plural(o.evicted, "flow"))
	warn(o.wasFull, "the flow table was full, so new flows and addresses shared one bucket; raise --max-flows")
	return warnings
}

func usesDstMAC(resolved policy.Resolved) bool {
	for buckets := range resolved.AllBuckets() {
		if buckets.Per.Key == policy.PerDstMAC || buckets.ShareBy.Key == policy.PerDstMAC {
			return true
		}
	}
	return slices.ContainsFunc(resolved.Rules, func(rule policy.ResolvedRule) bool { return len(rule.Match.DstMAC) > 0 })
}

func describeEnd(end error) string {
	switch {
	case errors.Is(end, io.ErrUnexpectedEOF):
		return "the capture is cut off"
	case errors.Is(end, context.Canceled):
		return "stopped"
	default:
		return fmt.Sprintf("the capture is damaged (%v)", end)
	}
}

// ruleWarnings name what the rules need and a capture lacks.
func ruleWarnings(resolved policy.Resolved) (warnings []string) {
	if resolved.Group.Name != "" {
		warnings = append(warnings, "group "+resolved.Group.Name+" "+policy.KeyNamed("group").InReplay)
	}
	for _, rule := range resolved.Rules {
		for _, matcher := range rule.Match.Matchers() {
			if lack := policy.KeyNamed(matcher.Key).InReplay; lack != "" {
				warnings = append(warnings, "rule "+rule.Name+" "+lack)
			}
		}
	}
	return warnings
}
