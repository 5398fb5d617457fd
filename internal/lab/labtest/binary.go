package labtest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

// Release is a released build, named by its commit.
type Release string

// The releases that scripts/build-released builds.
const (
	FirstRelease  Release = "f707a37"
	SecondRelease Release = "3de5cf4"
)

// Binary is the path of the release's "nettb" or "nettb-cni": below the folder
// $NETTB_TEST_RELEASED, or else below the one that scripts/build-released fills.
func (r Release) Binary(tb testing.TB, name string) string {
	tb.Helper()
	dir := os.Getenv("NETTB_TEST_RELEASED")
	if dir == "" {
		var err error
		dir, err = buildReleased()
		require.NoError(tb, err)
	}
	return filepath.Join(dir, string(r), "bin", name)
}

var buildReleased = sync.OnceValues(func() (string, error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	var stderr strings.Builder
	cmd := exec.Command(filepath.Join(root, "scripts", "build-released"))
	cmd.Stderr = &stderr
	dir, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("build the released nettb: %w\n%s", err, &stderr)
	}
	return string(bytes.TrimSpace(dir)), nil
})

// build writes to the checkout's bin/test, as no test is the last to need the
// binary and could remove it. The go command replaces only a stale one.
func build(name string) (string, error) {
	root, err := checkout()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/"+name)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

func checkout() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w; run make test, which builds the binaries beforehand", err)
	}
	return filepath.Dir(string(bytes.TrimSpace(goMod))), nil
}
