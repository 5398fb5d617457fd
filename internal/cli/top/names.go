package top

import (
	"strings"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// services names the ports that a household meets, by protocol.
var services = map[string]map[uint16]string{
	"tcp": {
		21: "ftp", 22: "ssh", 25: "smtp", 53: "dns", 80: "http", 143: "imap", 443: "https", 445: "smb", 465: "smtps", 554: "rtsp", 587: "smtp",
		853: "dot", 873: "rsync", 993: "imaps", 995: "pop3s", 1883: "mqtt", 1935: "rtmp", 2049: "nfs", 3389: "rdp", 5900: "vnc", 6881: "torrent",
	},
	"udp": {
		53: "dns", 67: "dhcp", 68: "dhcp", 123: "ntp", 443: "quic", 500: "ike", 546: "dhcp6", 547: "dhcp6", 1194: "openvpn", 1900: "ssdp",
		3478: "stun", 4500: "ipsec", 5060: "sip", 5353: "mdns", 6881: "torrent", 51820: "wg",
	},
}

// withService has a column of addresses give a well-known port by its name.
func withService(column flows.Column, port func(*flows.Row) uint16) flows.Column {
	numeric := column.Append
	column.Append = func(to []byte, row *flows.Row) []byte {
		to = numeric(to, row)
		if name := services[row.Protocol()][port(row)]; name != "" && row.HasPorts {
			return append(to[:strings.LastIndexByte(string(to), ':')+1], name...)
		}
		return to
	}
	return column
}

var (
	srcColumn = withService(flows.SrcColumn, func(r *flows.Row) uint16 { return r.Sport })
	dstColumn = withService(flows.DstColumn, func(r *flows.Row) uint16 { return r.Dport })
)

// The ways in which traffic goes, as its user sees it.
const download, upload = "download", "upload"

// wayOf says whether a limit's traffic is a download or an upload, or nothing if its interface may face either side.
func wayOf(limit loader.Status, uplinks map[string]bool) string {
	isDownload := limit.Direction == policy.Ingress
	switch subscribers := limit.Limit.Subscribers; {
	case !subscribers.IsZero():
		isDownload = subscribers.SideAt(limit.Direction) == policy.SubscriberDst
	case limit.Sandbox.ID == "" && !uplinks[limit.Target.String()]:
		return ""
	}
	if isDownload {
		return download
	}
	return upload
}

// shortWay is for the column of directions.
func (s *screen) shortWay(row *flows.Row) string {
	if way := s.shown.ways[limitName(row.Target, row.Direction)]; way != "" {
		return strings.TrimSuffix(way, "load")
	}
	return map[policy.Direction]string{policy.Egress: "out", policy.Ingress: "in"}[row.Direction]
}
