package e2e

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// runAsNobody runs nettb with no privileges, through a descriptor as its folder may be closed to others.
func runAsNobody(t *testing.T, nettb *labtest.Runner, input string, args ...string) labtest.Result {
	t.Helper()
	cmd := nettb.Command(args...)
	binary, err := os.Open(cmd.Path)
	require.NoError(t, err)
	defer binary.Close()
	cmd.Path, cmd.ExtraFiles, cmd.Stdin = "/proc/self/fd/3", []*os.File{binary}, strings.NewReader(input)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return nettb.Exec(cmd)
}

func TestWithoutPrivilegesOnlyAFileCanBeChecked(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 1mbit")...)
	const file = "{version: 1, limits: [{target: eth9, rate: 2mbit}]}"
	for _, line := range []string{"set eth0 --rate 2mbit", "clear --all", "status", "stats", "export", "upgrade", "apply -f -"} {
		assertRefused(t, runAsNobody(t, nettb, file, words(line)...), 1, "sudo")
	}
	assert.EqualValues(t, 1e6, onlyStatus(t, nettb).Rate)

	examined := runAsNobody(t, nettb, "", "doctor")
	assert.Equal(t, 1, examined.Code)
	assert.Regexp(t, `failed +privileges .*sudo`, examined.Stdout)

	assert.Equal(t, labtest.Result{Stdout: "- is valid, with 1 limit\n"}, runAsNobody(t, nettb, file, words("apply -f - --check")...))
	assertRefused(t, runAsNobody(t, nettb, strings.Replace(file, "mbit", "mbps", 1), words("apply -f - --check")...), 2, "ambiguous")
}

func TestDoctorFindsWhatTheKernelHasAndChangesNothing(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	absent := filepath.Join(nettb.StateDir, "absent")
	report := nettb.Must("doctor", "--state-dir", absent).Stdout
	assert.Regexp(t, `ok +attach +with `+map[bool]string{true: "tcx", false: "clsact"}[labtest.HasTCX(t)], report)
	assert.Regexp(t, map[bool]string{true: `ok +shaping +with fq`, false: `warning +shaping +with htb`}[labtest.HasFQ(t)], report)
	assert.NoDirExists(t, absent)

	failed := nettb.Run("doctor", "--json", "--state-dir", configFile(t))
	assert.Equal(t, 1, failed.Code)
	assert.Contains(t, failed.Stdout, `"ok": false`)
	assert.Contains(t, failed.Stdout, "name another folder with --state-dir")
}

func TestCompletionOffersTargetsAndRules(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rule web --dport 80")...)
	for line, want := range map[string]string{
		"set": "eth0\nlo\n", "stats": "eth0\n", "flows": "eth0\nlo\n", "top": "eth0\nlo\n",
		"clear eth0 --rule": "web\n", "set eth0 --before": "web\n",
	} {
		assert.Equal(t, want+":4\n", nettb.Must(append(words("__complete "+line), "")...).Stdout, line)
	}
	assert.Contains(t, nettb.Must("completion", "bash").Stdout, "__start_nettb")
	assertRefused(t, nettb.Run("completion", "csh"), 2, "bash")
}

func TestSmallCommands(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	version := labtest.JSON[map[string]string](nettb, "version")
	assert.NotEmpty(t, version["program"])
	assert.Regexp(t, `^\d+\.\d+\.\d+`, version["version"])
	assert.Contains(t, nettb.Must("version").Stdout, "nettb "+version["version"]+" ")
	assertRefused(t, nettb.Run("stets"), 2, "did you mean", "stats")
	nettb.Must("set", "eth0")
	assert.JSONEq(t, `{"changed": false, "changes": []}`, nettb.Must("upgrade", "--json").Stdout)
}

func TestTextFromOutsideStaysText(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	require.NoError(t, network.Sender.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "v\x1bc"}, PeerName: "w\u009b2J"}))
	file := filepath.Join(t.TempDir(), "a\n\x1b[2J.yaml")
	saveConfig(t, file, `{target: "v*"}`)
	for _, args := range [][]string{{"apply", "-f", file}, {"status"}, {"stats"}, {"clear", "--all"}} {
		result := nettb.Must(args...)
		assert.Contains(t, result.Stdout, `v\x1bc egress`, args)
		assert.NotContains(t, result.Stdout+result.Stderr, "\x1b", args)
	}
	assert.Contains(t, nettb.Must("apply", "-f", configFile(t, `{target: "w*"}`), "--json").Stdout, `"w\u009b2J"`)
	saveConfig(t, file, "{target: eth9}")
	assertRefused(t, nettb.Run("apply", "-f", file), 2, `a\n\x1b[2J.yaml:3`)
}

func TestColourOnlyOnATerminalThatWantsIt(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 1mbit")...)
	for setting, isColoured := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		screen, terminal, err := pty.Open()
		require.NoError(t, err)
		cmd := nettb.Command("status")
		cmd.Stdout, cmd.Env = terminal, append(cmd.Env, "TERM=xterm", setting)
		require.NoError(t, nettb.Namespace.Start(cmd))
		require.NoError(t, terminal.Close())
		shown, _ := io.ReadAll(screen) // a terminal ends with an error
		require.NoError(t, cmd.Wait())
		require.NoError(t, screen.Close())
		assert.Contains(t, string(shown), "enforced")
		assert.Equal(t, isColoured, bytes.Contains(shown, []byte("\x1b[")), setting)
	}
}
