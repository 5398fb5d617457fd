package released

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// counted has the second release count on quotas of each kind and on subscribers, and save that. It
// returns the commands that set them, and the counts as the release shows them.
func counted(t *testing.T, nettb *labtest.Runner, n *lab.Network) (commands [][]string, shown string) {
	plans := filepath.Join(t.TempDir(), "plans.csv")
	require.NoError(t, os.WriteFile(plans, fmt.Appendf(nil, "name,addresses,down,up,quota\nann,%s,1gbit,1gbit,1TB/30d\nbob,192.0.2.1,1mbit,1mbit,\n", n.Receiver.IPv4), 0o600))
	old := nettb.As(labtest.SecondRelease)
	for _, line := range []string{
		"set eth0 --mode police --quota 2TB/month --reset-day 15 --subscribers " + plans,
		"set eth0 --rule all --proto udp --quota 1000p/6h --window sliding",
	} {
		commands = append(commands, strings.Fields(line))
		old.Must(strings.Fields(line)...)
	}
	old.Must("usage", "eth0", "--set", "120GB")
	send(t, n, 7)
	old.Must("set", "eth0")
	return commands, countsShown(old)
}

func send(t *testing.T, n *lab.Network, kilobytes int) {
	_, err := lab.UDP{Count: kilobytes}.Send(t.Context(), n.Sender, labtest.Sink(t, n.Receiver).Addr)
	require.NoError(t, err)
}

func countsShown(nettb *labtest.Runner) string {
	usage := labtest.JSON[struct {
		Usage []struct {
			Bytes   uint64 `json:"used_bytes"`
			Packets uint64 `json:"used_packets"`
			Unknown int64  `json:"unknown_before_unix_ms"`
		}
	}](nettb, "usage")
	return fmt.Sprint(usage, labtest.JSON[struct {
		Subscribers []struct {
			Passed struct{ Bytes, Packets uint64 }
		}
	}](nettb, "subscribers", "list", "eth0"))
}

func TestSavedCountsOutlastAMigrationThatIsKilled(t *testing.T) {
	s, n := emptyScene(t)
	commands, shown := counted(t, s.Nettb, n)
	require.Contains(t, shown, "{120000007000 0 0} {0 7 0} {7000 0 0}")
	require.Contains(t, shown, "{{7000 7}}")
	s.Nettb.As(labtest.SecondRelease).Must("clear", "eth0")
	saved := s.Nettb.DataDir
	migrate := func(step int) (steps int) {
		s.Nettb.DataDir = labtest.DataDir(t)
		require.NoError(t, os.CopyFS(s.Nettb.DataDir, os.DirFS(saved)))
		steps, err := labtest.KillAfterWrite(s.Nettb.Namespace, s.Nettb.Command("usage", "eth0", "--by", "day"), step)
		require.NoError(t, err)
		for _, command := range commands {
			s.Nettb.Must(command...)
		}
		require.Equal(t, shown, countsShown(s.Nettb), "killed after step %d", step)
		s.Nettb.Must("clear", "eth0")
		labtest.SignalBackground(t, s.Nettb.StateDir, syscall.SIGTERM)
		return steps
	}
	// Most steps write a page of the store, and are much alike.
	for step := migrate(0); step > 0 && !labtest.Emulated(); step -= 9 {
		migrate(step)
	}
}

func TestCountsSavedInsideANamedNamespaceAreFoundThere(t *testing.T) {
	s, n := emptyScene(t)
	commands, _ := counted(t, s.Nettb, n)
	s.Nettb.As(labtest.SecondRelease).Must("clear", "eth0")
	inBlue := func(args ...string) string {
		result := s.Nettb.RunWithNamespaceIn("/run/netns", n.Sender.Namespace, args...)
		require.Zero(t, result.Code, result.Stderr)
		return result.Stdout
	}
	for range 2 {
		inBlue(commands[0]...)
		assert.Contains(t, inBlue("usage", "--json"), `"used_bytes": 120000007000`)
		inBlue("clear", "eth0")
	}
}

func TestCountsInForceOutlastAnUpgrade(t *testing.T) {
	s, n := emptyScene(t)
	_, shown := counted(t, s.Nettb, n)
	s.Nettb.Must("upgrade")
	assert.Equal(t, shown, countsShown(s.Nettb))
	send(t, n, 2)
	assert.EqualValues(t, 2000, s.Nettb.HistoryBytes("eth0", "--by", "day"))
	assert.EqualValues(t, 2000, s.Nettb.HistoryBytes("eth0", "--by", "day", "--subscribers"))
}
