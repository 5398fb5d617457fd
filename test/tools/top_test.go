//go:build tools

package tools

import (
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// tmuxPane is nettb top in an 80x24 window of a tmux server of its own.
type tmuxPane struct {
	t      *testing.T
	nettb  *labtest.Runner
	socket string
}

func startTopInTmux(t *testing.T, nettb *labtest.Runner, noColor string) tmuxPane {
	pane := tmuxPane{t, nettb, filepath.Join(t.TempDir(), "tmux")}
	pane.tmux("new-session", "-d", "-x", "80", "-y", "24", "-e", "NO_COLOR="+noColor,
		"sh", "-c", `"$0" --state-dir "$1" top; echo "status $?"; read -r _`, labtest.Binary(t, "nettb"), nettb.StateDir)
	t.Cleanup(func() { pane.tmux("kill-server") })
	return pane
}

func (p tmuxPane) tmux(args ...string) string {
	p.t.Helper()
	output, err := p.nettb.Namespace.Output(exec.Command("tmux", append([]string{"-u", "-f", "/dev/null", "-S", p.socket}, args...)...))
	require.NoError(p.t, err)
	return string(output)
}

// press sends keys, and waits for the screen to match a pattern.
func (p tmuxPane) press(keys, pattern string) (screen string) {
	p.t.Helper()
	for key := range strings.FieldsSeq(keys) {
		p.tmux("send-keys", key)
	}
	defer func() { assert.Regexp(p.t, pattern, screen) }()
	servetest.Await(p.t, pattern, func() bool {
		screen = p.tmux("capture-pane", "-p")
		return regexp.MustCompile(pattern).MatchString(screen)
	})
	return screen
}

func TestTopInATerminal(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	long := netip.MustParseAddr("fd00:1111:2222:3333:4444:5555:6666:7777")
	require.NoError(t, n.Sender.AddAddress(netip.PrefixFrom(long, 128)))
	nettb.Must(strings.Fields("set eth0 --mode police --rate 10mbit")...)
	nettb.Must(strings.Fields("set eth0 --rule backup --dport 873 --rate 500kbit --burst 5000")...)
	for _, at := range []netip.AddrPort{netip.AddrPortFrom(n.Receiver.IPv6, 873), netip.AddrPortFrom(n.Receiver.IPv4, 53)} {
		sink, err := n.Receiver.Listen(at.Addr(), at.Port()) // or it would answer with errors, which are flows too
		require.NoError(t, err)
		t.Cleanup(sink.Close)
	}
	go lab.UDP{Rate: 2e6, Source: long, SourcePort: 54321}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv6, 873)) //nolint:errcheck // ends with its interface
	go lab.UDP{Rate: 1e6, SourcePort: 4000}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, 53))                 //nolint:errcheck // the same

	top, colorless := startTopInTmux(t, nettb, ""), startTopInTmux(t, nettb, "yes")
	const throttled = `\[fd00:11\S*…\S*7777\]:54321 +\[fd00:0:0:1::2\]:873 +\S+k +(500k +)?(\d+% )?rule backup`
	top.press("", `(?s)backup +■+·*( full)? +\S+k +500k +[▁-▇]+ +\d+%.*`+throttled)
	assert.Contains(t, top.tmux("capture-pane", "-p", "-e"), "\x1b[3")
	colorless.press("", throttled)
	assert.NotContains(t, colorless.tmux("capture-pane", "-p", "-e"), "\x1b[")
	colorless.press("C-c", "status 0")

	top.press("s", `(?s)2 flows by drop rate.*54321.*4000`)
	assert.NotContains(t, top.press("t", "1 flow by drop rate, throttled"), ":4000")
	assert.NotContains(t, top.press("t / 10.0.1.0/24 Enter", `(?s)1 flow by drop rate, /10.0.1.0/24.*:4000.*q quit`), ":54321")
	top.press("Escape", "2 flows")
	top.press("g g g", `(?s)1 group by drop rate, per process.*\n>up +\S+/\d+ +2 `)
	top.press("g ?", "Press any key")
	top.press("x p", "PAUSED")
	top.tmux("resize-window", "-x", "160", "-y", "12")
	top.press("p", `udp +\[fd00:1111:2222:3333:4444:5555:6666:7777\]:54321 +\[fd00:0:0:1::2\]:873 .* 500k .* rule backup `)

	require.NoError(t, n.Sender.Netlink.LinkSetDown(n.Sender.Link()))
	require.NoError(t, n.Sender.Netlink.LinkSetName(n.Sender.Link(), "a\x1b[2Jz"))
	top.press("", `a\\x1b\[2Jz egress`)
	require.NoError(t, n.Sender.Netlink.LinkDel(n.Sender.Link()))
	top.press("", "broken: its interface was deleted")
	nettb.Must("clear", "--all")
	top.press("", "No limits are set")
	top.press("q", "status 0")
}

func TestKeysInTopLimitAndUndo(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	nettb.Must(strings.Fields("set eth0 --ingress --rule all --proto tcp --rate 8mbit")...)
	script, err := lab.TCP{}.NewScript(t.Context(), n.Receiver, true)
	require.NoError(t, err)
	download := exec.Command(script.Args[0], script.Args[1:]...)
	download.Stdout = script
	require.NoError(t, n.Sender.Start(download))
	t.Cleanup(func() { _ = download.Wait() })
	awaitRate := func(least, most float64) {
		t.Helper()
		servetest.Await(t, "the rate to change", func() bool {
			rate := script.Rate(time.Now().Add(-time.Second), time.Now())
			return least < rate && rate < most
		})
	}

	top := startTopInTmux(t, nettb, "yes")
	for _, c := range []struct{ keys, row, did, undid string }{
		{"", `(tcp +)?10.0.1.2:\d+ +10.0.1.1:\d+`, `set eth0 --ingress --rule top-\w+ --src 10.0.1.2 --dst 10.0.1.1\s+--proto`, "nettb clear eth0 --ingress --rule top-"},
		{"g g", `10.0.1.1 +1`, `set eth0 --ingress --rule top-\w+ --dst 10.0.1.1 --rate[^>]+--parent\s+all`, "nettb clear"},
		{"g", `\w+/\d+ +1`, `run --pid \d+ --ingress-rate \S+ --for 10m`, `kill \d+`},
	} {
		top.press(c.keys, `(?s)eth0 upload.*eth0 download.*\n>down +`+c.row+` +[6-8]\.\d+M`)
		top.press("l", "ran: nettb "+c.did)
		awaitRate(2e6, 5e6)
		top.press("u", "ran: "+c.undid)
		awaitRate(6e6, 9e6)
	}
	top.press("u", "nothing to undo")
	top.press("q", "status 0")
	assert.NotContains(t, nettb.Must("status").Stdout, "top-")
}
