package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

type demoScene struct {
	Name, Command string
	Streams       []struct {
		Proto    string
		Received float64 `json:"received_bits_per_second"`
	}
	Slots []float64 `json:"slots_bits_per_second"`
	Ping  struct {
		Sent   int           `json:"sent_packets"`
		Median time.Duration `json:"median_ns"`
	}
	Flows []struct {
		Dport     uint16
		Dropped   count
		LimitedBy string `json:"limited_by"`
	}
}

// demoRunner gives the demo a temporary folder of its own, and checks at the end that the demo
// has left nothing there, in the user's state folder, in the mount table or in its namespace.
func demoRunner(t *testing.T) *labtest.Runner {
	nettb, temp := labtest.Nettb(t, labtest.Namespace(t)), t.TempDir()
	nettb.Env = []string{"TMPDIR=" + temp}
	t.Cleanup(func() {
		for _, dir := range []string{temp, nettb.StateDir} {
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		}
		mounts, err := os.ReadFile("/proc/self/mounts")
		require.NoError(t, err)
		assert.NotContains(t, string(mounts), temp)
		links, err := nettb.Namespace.Netlink.LinkList()
		require.NoError(t, err)
		for _, link := range links {
			assert.NotEqual(t, "veth", link.Type())
		}
	})
	return nettb
}

func TestDemoMeasuresItsLimits(t *testing.T) {
	t.Parallel()
	report := labtest.JSON[struct {
		Kernel struct {
			Attach, Qdisc string
			IsJIT         *bool `json:"jit_compiled"`
		}
		Scenes []demoScene
	}](demoRunner(t), "demo")
	assert.Equal(t, labtest.HasTCX(t), report.Kernel.Attach == "tcx")
	assert.Equal(t, map[bool]string{true: "fq", false: "htb"}[labtest.HasFQ(t)], report.Kernel.Qdisc)
	require.NotNil(t, report.Kernel.IsJIT)
	if setting, err := os.ReadFile("/proc/sys/net/core/bpf_jit_enable"); err == nil {
		assert.Equal(t, string(setting) != "0\n", *report.Kernel.IsJIT)
	}

	require.Len(t, report.Scenes, 7)
	for i, want := range []struct {
		flags string
		rate  float64
	}{{"--rate 20mbit", 20e6}, {"--rate 20mbit --mode police", 20e6}, {"--rate 20mbit --mode shape", 20e6}, {"--flow-rate 5mbit", 5e6}} {
		scene := report.Scenes[i+1]
		assert.Equal(t, "nettb set out0 "+want.flags, scene.Command)
		assert.NotEmpty(t, scene.Slots)
		assert.Positive(t, scene.Ping.Sent)
		for _, stream := range scene.Streams {
			// A scene is too short to wait for a quiet moment, so its floor is lower than others.
			assert.Greater(t, stream.Received, want.rate/10, scene.Name)
			// The margin is for a policer's burst, and for data that TCP hands over late.
			assert.Less(t, stream.Received, 1.5*want.rate, scene.Name)
		}
	}
	assert.Positive(t, report.Scenes[0].Streams[0].Received)

	flood := report.Scenes[4].Flows[0]
	assert.EqualValues(t, 5002, flood.Dport)
	assert.Equal(t, "flow", flood.LimitedBy)
	assert.Positive(t, flood.Dropped.Packets)

	divided := report.Scenes[5]
	assert.Contains(t, divided.Command, "\nnettb set out0 --rule web --dport 5001 --weight 3\n")
	require.Len(t, divided.Streams, 3)
	assert.Greater(t, divided.Streams[0].Received, divided.Streams[1].Received, "the heavier share beats the flood")
	assert.Greater(t, divided.Streams[2].Received, 4e6/2, "the guarantee")

	followed := report.Scenes[6]
	assert.Equal(t, "nettb set eth0 --rate auto", followed.Command)
	assert.Greater(t, followed.Streams[0].Received, 2e6)
	assert.Less(t, followed.Ping.Median, 100*time.Millisecond)
}

func TestDemoReadsWellInANarrowTerminal(t *testing.T) {
	t.Parallel()
	result := demoRunner(t).Must("demo")
	assert.Empty(t, result.Stderr)
	for _, phrase := range []string{"attached with", "packets wait", "--mode police", "--mode shape", "--weight 3", "█", "ping", "DROPPED"} {
		assert.Contains(t, result.Stdout, phrase)
	}
	for line := range strings.SplitSeq(result.Stdout, "\n") {
		assert.LessOrEqual(t, utf8.RuneCountInString(line), 80, line)
	}
}

func TestDemoCleansUpWhenCutShort(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*exec.Cmd, func() error) error{
		"Ctrl-C":      func(cmd *exec.Cmd, _ func() error) error { return cmd.Process.Signal(os.Interrupt) },
		"hangup":      func(cmd *exec.Cmd, _ func() error) error { return cmd.Process.Signal(syscall.SIGHUP) },
		"closed pipe": func(_ *exec.Cmd, closePipe func() error) error { return closePipe() },
	} {
		t.Run(name, func(t *testing.T) {
			nettb := demoRunner(t)
			cmd := nettb.Command("demo")
			var stderr strings.Builder
			cmd.Stderr = &stderr
			stdout, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, nettb.Namespace.Start(cmd))
			for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), "$ nettb set"); {
				require.True(t, lines.Scan(), "the demo ended before its first limit")
			}
			require.NoError(t, cut(cmd, stdout.Close))
			require.Error(t, cmd.Wait())
			assert.Equal(t, 1, cmd.ProcessState.ExitCode())
			assert.Equal(t, "nettb: interrupted\n", stderr.String())
		})
	}
}
