package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
)

const (
	twentyPackets = "../../testdata/captures/twenty-packets.pcap"
	elevenPackets = "../../testdata/captures/eleven-packets.pcap"
	eightPackets  = "../../testdata/captures/eight-packets.pcapng"
)

type replayReport struct {
	counters
	Rules []ruleStats `json:"rules"`
	Flows []struct {
		counters
		Rule      string `json:"rule"`
		Src       string `json:"src"`
		Dport     int    `json:"dport"`
		LimitedBy string `json:"limited_by"`
	} `json:"flows"`
	Packets []struct {
		Number  int    `json:"number"`
		Verdict string `json:"verdict"`
		DelayNs int64  `json:"delay_ns"`
	} `json:"packets"`
}

// passed returns the numbers of the packets that pass, and when they leave if one comes every 100 ms.
func (r replayReport) passed() (numbers []int, seconds []float64) {
	for _, p := range r.Packets {
		if p.Verdict == "passed" {
			numbers, seconds = append(numbers, p.Number), append(seconds, float64(p.Number-1)/10+float64(p.DelayNs)/1e9)
		}
	}
	return numbers, seconds
}

func replayer(t *testing.T) *labtest.Runner {
	t.Parallel()
	return labtest.Nettb(t, labtest.Namespace(t))
}

func TestReplayOfTheWorkedExamples(t *testing.T) {
	nettb := replayer(t)
	report := labtest.JSON[replayReport](nettb, "replay", twentyPackets, "--mode=police", "--rate=2pps", "--burst=10p", "--packets")
	numbers, _ := report.passed()
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16}, numbers)
	assert.Equal(t, counters{Passed: count{13, 1300}, Dropped: count{7, 700}}, report.counters)
	assert.Equal(t, "dropped", report.Packets[19].Verdict)

	report = labtest.JSON[replayReport](nettb, "replay", eightPackets, "--mode=leaky", "--rate=3pps", "--queue=2p", "--packets")
	numbers, seconds := report.passed()
	assert.Equal(t, []int{1, 2, 3, 5, 8}, numbers)
	assert.InDeltaSlice(t, []float64{0, 1. / 3, 2. / 3, 1, 4. / 3}, seconds, 1e-9)
	assert.Equal(t, count{4, 400}, report.Delayed)
}

// The rows of the table in docs/algorithms.md are run as they are written.
func TestReplayComparesTheFourAlgorithms(t *testing.T) {
	nettb := replayer(t)
	page, err := os.ReadFile("../../docs/algorithms.md")
	require.NoError(t, err)
	for flags, want := range map[string]struct {
		numbers []int
		text    string
	}{
		"--mode police --rate 5pps --burst 2p": {[]int{1, 2, 3, 4, 6, 7, 9, 11}, "1 to 4, 6, 7, 9 and 11"},
		"--mode leaky --rate 5pps --queue 2p":  {[]int{1, 2, 3, 4, 5, 6, 7, 9, 11}, "1 to 7, 9 and 11"},
		"--quota 5p/1s":                        {[]int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, "1 to 10"},
		"--quota 5p/1s --window sliding":       {[]int{1, 2, 3, 4, 5, 6, 11}, "1 to 6, and 11"},
	} {
		numbers, _ := labtest.JSON[replayReport](nettb, words("replay --packets "+elevenPackets+" "+flags)...).passed()
		assert.Equal(t, want.numbers, numbers, flags)
		assert.Contains(t, string(page), "| `"+flags+"` | "+want.text+" |")
	}
	assert.NoDirExists(t, nettb.DataDir)
}

func TestReplayOfStandardInputAsTablesAndAPlot(t *testing.T) {
	nettb, plot := replayer(t), filepath.Join(t.TempDir(), "out.svg")
	capture, err := os.ReadFile(eightPackets)
	require.NoError(t, err)
	cmd := nettb.Command("replay", "-", "--mode=leaky", "--rate=3pps", "--queue=2p", "--packets", "--plot", plot)
	cmd.Stdin = bytes.NewReader(capture[:len(capture)-10])
	result := nettb.Exec(cmd)
	assert.Zero(t, result.Code)
	assert.Contains(t, result.Stderr, "warning: the capture is cut off after 7 packets")
	for _, line := range []string{`2 +0.100000 +100 +passed +233 ms`, `total +4 +400 B +3 +300 B +3 +300 B`, `udp +192.0.2.1:4000 +192.0.2.2:5000`} {
		assert.Regexp(t, line, result.Stdout)
	}
	svg, err := os.ReadFile(plot)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "limit, 3pps")
}

func TestReplayOfAConfigFile(t *testing.T) {
	nettb := replayer(t)
	const limit = "rules: [{name: r, dport: 5000, rate: 2pps, burst: 10p}]"
	file := configFile(t, "{target: eth0, "+limit+"}", "{target: eth0, ingress: true, mode: police, "+limit+"}", "{target: 'container:web', ingress: true, "+limit+"}")
	assertRefused(t, nettb.Run("replay", twentyPackets, "-f", file), 2, "--target eth0, --target eth0 --ingress, --target container:web --ingress")

	report := labtest.JSON[replayReport](nettb, "replay", twentyPackets, "-f", file, "--target=eth0", "--ingress")
	policed := counters{Passed: count{13, 1300}, Dropped: count{7, 700}}
	assert.Equal(t, []ruleStats{{"r", policed}}, report.Rules)
	assert.Nil(t, report.Packets)
	require.Len(t, report.Flows, 1)
	flow := report.Flows[0]
	assert.Equal(t, []any{policed, "r", "192.0.2.1", 5000, "rule"}, []any{flow.counters, flow.Rule, flow.Src, flow.Dport, flow.LimitedBy})

	for _, shaped := range []string{"eth0", "container:web"} {
		assert.NotZero(t, labtest.JSON[replayReport](nettb, "replay", twentyPackets, "-f", file, "--target", shaped).Delayed, shaped)
	}
}

func TestReplayRefusesBadInput(t *testing.T) {
	nettb, file := replayer(t), configFile(t, "{target: eth0}")
	words := strings.NewReplacer("CAPTURE", twentyPackets, "CONFIG", file)
	for args, want := range map[string]string{
		"CONFIG --packets --json":         file + " is not a pcap or pcapng capture",
		"missing.pcap":                    "missing.pcap: no such file",
		".":                               "is a folder",
		"CAPTURE -f CONFIG --rate=1mbit":  "leave out the limit flags",
		"CAPTURE -f CONFIG --target=eth1": "--target eth0",
		"CAPTURE --target=eth0":           "add -f FILE",
		"CAPTURE --mtu=0":                 "--mtu 0 is out of range",
		"CAPTURE --plot=CAPTURE":          "end its name in .svg",
		"CAPTURE --only-src=here":         "--only-src",
	} {
		assertRefused(t, nettb.Run(append([]string{"replay"}, strings.Fields(words.Replace(args))...)...), 2, want)
	}
}

// isAsleep reports whether no thread of a process is at work.
func isAsleep(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return !slices.ContainsFunc(threads, func(thread string) bool {
		stat, _ := os.ReadFile(thread)
		return !bytes.Contains(stat, []byte(") S "))
	})
}

func TestCtrlCEndsAReplayThatWaitsForInput(t *testing.T) {
	nettb := replayer(t)
	capture, err := os.ReadFile(twentyPackets)
	require.NoError(t, err)
	for _, input := range [][]byte{capture, capture[:10]} {
		cmd := nettb.Command("replay", "-")
		stdin, feed, err := os.Pipe()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = stdin.Close(), feed.Close() })
		var output strings.Builder
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &output, &output
		_, err = feed.Write(input)
		require.NoError(t, err)
		require.NoError(t, nettb.Namespace.Start(cmd))
		quietPolls := 0
		require.Eventually(t, func() bool {
			unread, err := unix.IoctlGetInt(int(stdin.Fd()), unix.TIOCINQ)
			if quietPolls++; err != nil || unread > 0 || !isAsleep(cmd.Process.Pid) {
				quietPolls = 0
			}
			return quietPolls == 10
		}, time.Minute, 30*time.Millisecond)

		require.NoError(t, cmd.Process.Signal(os.Interrupt))
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
		assert.Equal(t, 1, cmd.ProcessState.ExitCode(), output.String())
		assert.Equal(t, len(input) == len(capture), strings.Contains(output.String(), "stopped after 20 packets"), output.String())
		assert.NotContains(t, output.String(), "not a pcap")
	}
}
