package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// shortOfMemory runs nettb where /proc/meminfo says that 20 MB are available.
func shortOfMemory(t *testing.T, nettb *labtest.Runner, args ...string) labtest.Result {
	meminfo := filepath.Join(t.TempDir(), "meminfo")
	require.NoError(t, os.WriteFile(meminfo, []byte("MemTotal: 90000 kB\nMemFree: 100 kB\nMemAvailable: 20000 kB\n"), 0o600))
	plain := nettb.Command(args...)
	cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", `mount --bind "$0" /proc/meminfo && exec "$@"`, meminfo}, plain.Args...)...)
	cmd.Env = plain.Env
	return nettb.Exec(cmd)
}

func TestATableThatDoesNotFitIsRefusedIfTypedAndShrunkIfStored(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 1mbit")...)
	for _, command := range []string{"set eth0 --max-flows 65536 --dry-run", "set eth0 --max-flows 65536"} {
		refused := shortOfMemory(t, nettb, words(command)...)
		assert.NotZero(t, refused.Code, command)
		assert.Contains(t, refused.Stderr, "lower it to 16384 or less", command)
	}

	file := filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(file, []byte("version: 1\nlimits: [{target: eth0, mode: police, rate: 2mbit, max-flows: 65536}]\n"), 0o600))
	applied := shortOfMemory(t, nettb, "apply", "-f", file)
	require.Zero(t, applied.Code, applied.Stderr)
	assert.Contains(t, applied.Stderr, "the table holds 8192 flows")
	nettb.Must(words("set eth0 --rate 3mbit")...)
	assert.Contains(t, nettb.Must("status").Stdout, "the table holds 8192 flows")
	assert.Less(t, onlyStatus(t, nettb).Memory, 4_000_000)

	nettb.Must(words("set eth0 --max-flows 60000")...)
	assert.Zero(t, shortOfMemory(t, nettb, words("set eth0 --rate 4mbit --flow-rate 1mbit")...).Code)
	assert.Greater(t, onlyStatus(t, nettb).Memory, 16_000_000, "a table that is there needs no more memory")
}
