package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/cli"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// onTerminal runs nettb on a terminal of its own, with keys typed ahead. Stdout holds all that it shows.
func onTerminal(t *testing.T, nettb *labtest.Runner, columns uint16, keys string, args ...string) labtest.Result {
	t.Helper()
	screen, terminal, err := pty.Open()
	require.NoError(t, err)
	defer screen.Close()
	require.NoError(t, pty.Setsize(screen, &pty.Winsize{Cols: columns, Rows: 24}))
	_, err = screen.WriteString(keys)
	require.NoError(t, err)
	cmd := nettb.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, nettb.Namespace.Start(cmd))
	require.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // ends with EIO
	_ = cmd.Wait()
	return labtest.Result{Stdout: strings.ReplaceAll(ansi.Strip(string(shown)), "\r", ""), Code: cmd.ProcessState.ExitCode()}
}

func TestFlowsTakesOneLineForEachOnATerminal(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	long := netip.MustParseAddr("fd00:1111:2222:3333:4444:5555:6666:7777")
	require.NoError(t, n.Sender.AddAddress(netip.PrefixFrom(long, 128)))
	nettb.Must(words("set eth0 --mode police --rule slow --dport 873 --rate 1kbit --burst 1500")...)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 20, Source: long, SourcePort: 54321}, n.Receiver.IPv6, 873)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 30, SourcePort: 1001}, n.Receiver.IPv4, 53)
	for columns, want := range map[uint16]string{80: `…\S*7777\]:54321 +\S+:873 .* rule slow`, 120: long.String() + `\]:54321 .* rule`} {
		shown := onTerminal(t, nettb, columns, "", words("flows --all --interval 10ms")...).Stdout
		assert.Regexp(t, want, shown)
		assert.Equal(t, 3, strings.Count(shown, "\n"), shown)
		for line := range strings.Lines(shown) {
			assert.LessOrEqual(t, ansi.StringWidth(line), int(columns), line)
		}
	}
}

func TestEverythingFitsEightyColumns(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	example := regexp.MustCompile(`^  (sudo |.* \| )?nettb `) // stays whole, to be copied
	assertFits := func(line, phrase string) {
		t.Helper()
		shown := onTerminal(t, nettb, 80, "", words(line)...).Stdout
		assert.Contains(t, strings.Join(strings.Fields(shown), " "), phrase, line)
		for row := range strings.Lines(shown) {
			if !example.MatchString(row) {
				assert.LessOrEqual(t, ansi.StringWidth(row), 80, "%s\n%s", line, shown)
			}
		}
	}
	assertFits("set eth0 --rate 1mbit --flow-rate 500kbit --overhead pppoe-ptm --max-flows 4096", "each flow")
	assertFits("set eth0 --rule backup --proto tcp,udp --dport 873,8000-8100 --dst 10.0.0.0/8,2001:db8:1234:5678::/64,fd00::/8 --rate 100kbit", "fd00::/8")
	assertFits("set eth0 --quota 500GB/month", "500GB/month")
	assertFits("set eth0 --rule backup --quota 1kB/day --window sliding --over-quota 50kbit", "slowed to 50kbit")
	assertFits("usage", "500GB/month")
	sendDatagrams(t, n.Sender, lab.UDP{Count: 500}, n.Receiver.IPv4, 873)
	assertFits("usage", "slowed to 50kbit")
	assertFits("status", "873,8000-8100")
	assertFits("stats", "DROPPED")
	assertFits("top eth0 --count 1 --interval 10ms", "backup")
	assertFits("doctor", "privileges")
	assertFits("set eth0 --rate 100mbps", "write 100mbit (bits) or 100MB/s (bytes)")
	assertFits("--help", "until they are cleared or the machine reboots")
	for _, command := range cli.Command().Commands() {
		assertFits(command.Name()+" --help", "--state-dir DIR")
	}
}

func TestFlowsAndStatusMeasureAFlowWithGaps(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 80kbit")...)
	// Five packets a second: a sample of 80 ms would hold none, or give 100 kbit/s.
	go lab.UDP{Rate: 40e3}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, 9)) //nolint:errcheck // ends with the test
	servetest.Await(t, "the flow's rate", func() bool {
		found := listFlows(nettb, "")
		return len(found) == 1 && found[0].Rate > 25e3 && found[0].Rate < 55e3
	})
	servetest.Await(t, "the limit's rate", func() bool {
		return regexp.MustCompile(`^eth0 egress: enforced, [34]\d\.\d kbit/s of 80kbit \([3-6]\d%\)\n`).MatchString(nettb.Must().Stdout)
	})
}

func TestDropsOfALocalTCPSenderAreExplained(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t)
	sender, router := labtest.Nettb(t, n.Sender.Namespace), labtest.Nettb(t, n.RouterOut.Namespace)
	sender.Must(words("set eth0 --mode police --rate 2mbit")...)
	router.Must(words("set out0 --mode police --rate 1mbit")...)
	_, err := lab.TCP{}.Start(t.Context(), n.Sender, n.Receiver)
	require.NoError(t, err)
	servetest.Await(t, "drops", func() bool {
		return onlyStats(t, sender).Dropped.Packets > 0 && onlyStats(t, router).Dropped.Packets > 0
	})
	assert.Contains(t, sender.Must("flows", "--interval", "10ms").Stderr, "not lost")
	assert.Contains(t, sender.Must("stats").Stderr, "not lost")
	assert.Empty(t, router.Must("flows", "--interval", "10ms").Stderr, "what a router drops is lost")
	assert.Empty(t, router.Must("stats").Stderr, "what a router drops is lost")
}

func TestClearSaysWhenTheServiceWillPutALimitBack(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	file := configFile(t, "{target: eth0, rate: 1mbit, mode: police}")
	service := servetest.Serve(t, nettb, "--config", file)
	assert.Contains(t, nettb.Must("clear", "eth0").Stderr, "will put it back within 30s; to keep it away, remove it from "+file)
	service.Stop(os.Kill)
	nettb.Must("apply", "-f", file)
	assert.Empty(t, nettb.Must("clear", "eth0").Stderr)
}

func TestApplyReadsTheServicesFileByDefault(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	checked := nettb.Run("apply", "--check")
	assert.Contains(t, checked.Stdout+checked.Stderr, "/etc/nettb/nettb.yaml")
}

func TestTopAndFlowsNeedNoLimitAndLeaveNothing(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	for from, port := range map[*lab.End]uint16{n.Sender: 1, n.Receiver: 2} {
		to := labtest.Sink(t, from.Peer).Addr
		go lab.UDP{Rate: 400e3, SourcePort: port}.Send(t.Context(), from, to) //nolint:errcheck // ends with the test
	}
	assertBothWays := func(line string) {
		t.Helper()
		var seen []string
		for _, flow := range labtest.JSON[struct{ Flows []listedFlow }](nettb, words(line)...).Flows {
			assert.NotZero(t, flow.Rate, line)
			seen = append(seen, fmt.Sprint(flow.Direction, " ", flow.Sport))
		}
		assert.ElementsMatch(t, []string{"egress 1", "ingress 2"}, seen, line)
	}
	assertBothWays("flows eth0")
	assertBothWays("top eth0 --count 1")
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))

	nettb.Must(words("set eth0 --mode police --rate 1gbit")...)
	limited := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	assertBothWays("top eth0 --count 1")
	for _, end := range []syscall.Signal{syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGKILL} {
		cmd := nettb.Command(words("top eth0 --interval 50ms")...)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, n.Sender.Start(cmd))
		require.True(t, bufio.NewScanner(output).Scan())
		if end == syscall.SIGPIPE {
			require.NoError(t, output.Close())
		} else {
			require.NoError(t, cmd.Process.Signal(end))
		}
		if _ = cmd.Wait(); end == syscall.SIGKILL {
			assert.Equal(t, []string{"eth0 egress"}, limitsListed(t, nettb))
		}
		assert.Equal(t, limited, labtest.Snapshot(t, n.Sender, nettb.StateDir), end)
	}
}
