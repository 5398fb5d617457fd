//go:build tools

package tools

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// sudoScript becomes nobody, in a mount namespace where $SUDOERS is all of sudo's configuration.
const sudoScript = `set -e
mount --bind "$SUDOERS" /etc/sudoers
mount -t tmpfs -o mode=755 tmpfs /run
exec setpriv --reuid 65534 --regid 65534 --clear-groups env -i "$@"`

func TestRunUnderSudoGivesTheCommandTheCallersEnvironment(t *testing.T) {
	t.Parallel()
	runner := labtest.Nettb(t, labtest.Pair(t).Sender.Namespace)
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	// The first show is out of the caller's reach, though not of root's.
	for folder, mode := range map[string]os.FileMode{"locked": 0o700, "bin": 0o755} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, folder), mode))
		require.NoError(t, os.Symlink("/usr/bin/env", filepath.Join(dir, folder, "show")))
	}
	callers := []string{
		"PATH=" + dir + "/locked:" + dir + "/bin:/usr/bin", "SSH_AUTH_SOCK=/tmp/agent", "DISPLAY=:7", "XDG_RUNTIME_DIR=/run/user/65534",
		"https_proxy=http://proxy.invalid", "HOME=/home/elsewhere", "SHELL=/bin/zsh", "TMPDIR=/home/tmp", "ODD=a=b c",
		// These would show if nettb itself took them up.
		"NETTB_STATE_DIR=" + dir + "/state", "GODEBUG=inittrace=1",
	}
	run := []string{labtest.Binary(t, "nettb"), "--state-dir", runner.StateDir, "run", "--rate", "1mbit", "--"}
	sudo := func(option string, words ...string) labtest.Result {
		sudoers := filepath.Join(t.TempDir(), "sudoers")
		require.NoError(t, os.WriteFile(sudoers, []byte(
			"Defaults env_reset, secure_path=/usr/sbin:/usr/bin, !fqdn, !syslog, "+option+"\nnobody ALL=(root) NOPASSWD: ALL\n"), 0o440))
		cmd := exec.Command("unshare", slices.Concat([]string{"--mount", "sh", "-c", sudoScript, "sh"}, callers, []string{"LEVEL=caller", "sudo"}, words)...)
		cmd.Env, cmd.Dir = append(os.Environ(), "SUDOERS="+sudoers), "/"
		return runner.Exec(cmd)
	}
	for name, c := range map[string]struct {
		before []string
		level  string
	}{
		"plain":                {nil, "caller"},
		"set on its line":      {[]string{"LEVEL=line"}, "line"},
		"set in root's script": {[]string{"sh", "-c", `LEVEL=script "$@"; exit`, "sh"}, "script"},
	} {
		shown := sudo("use_pty", slices.Concat(c.before, run, []string{"show"})...)
		assert.Empty(t, shown.Stderr, name)
		assert.Subset(t, strings.Split(shown.Stdout, "\n"), append([]string{"USER=nobody", "LEVEL=" + c.level}, callers...), name)
		assert.NotContains(t, shown.Stdout, "root\n", name)
	}
	assert.Equal(t, "65534\n", sudo("!use_pty", append(run, "id", "-u")...).Stdout)
	assert.Equal(t, 127, sudo("!use_pty", append(run, "visudo")...).Code, "that is only in root's PATH")
	assert.NoDirExists(t, dir+"/state")

	asRoot := sudo("!use_pty", slices.Concat([]string{"env", "-u", "SUDO_UID"}, run, []string{"env"})...)
	assert.Contains(t, asRoot.Stdout, "PATH=/usr/sbin:/usr/bin\n")
	assert.NotContains(t, asRoot.Stdout, "SSH_AUTH_SOCK", "a command that stays root gets what sudo allows")
}
