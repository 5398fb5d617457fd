package labtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var builds = map[string]func() (string, error){
	"nettb":     sync.OnceValues(func() (string, error) { return build("nettb") }),
	"nettb-cni": sync.OnceValues(func() (string, error) { return build("nettb-cni") }),
}

// Binary is the path of "nettb" or "nettb-cni": in the folder $NETTB_TEST_BIN,
// or else built from the checkout, once for each test process.
func Binary(tb testing.TB, name string) string {
	tb.Helper()
	require.Contains(tb, builds, name)
	if dir := os.Getenv("NETTB_TEST_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	path, err := builds[name]()
	require.NoError(tb, err)
	return path
}

// build writes to the checkout's bin/test, as no test is the last to need the
// binary and could remove it. The go command replaces only a stale one.
func build(name string) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w; set NETTB_TEST_BIN to a folder that holds %s", err, name)
	}
	root := filepath.Dir(string(bytes.TrimSpace(goMod)))
	path := filepath.Join(root, "bin", "test", name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/"+name)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}
