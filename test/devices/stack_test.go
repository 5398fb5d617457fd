package devices

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLimitsThatChargeOnePacketTwiceAreNamed(t *testing.T) {
	t.Parallel()
	s, file := newSite(t), filepath.Join(t.TempDir(), "subscribers.csv")
	require.NoError(t, os.WriteFile(file, []byte("name,addresses\nflat,10.9.0.2\n"), 0o600))
	s.ip(s.host.Namespace, "link add br0 type bridge;link set eth0 master br0;link add va link br0 type macvlan;link add vb link br0 type macvlan")
	set := func(args ...string) string { return s.nettb.Must(append([]string{"set"}, args...)...).Stderr }

	set("va", "--group", "g")
	assert.NotContains(t, set("vb", "--group", "g"), "twice", "side by side")
	set("br0", "--group", "g", "--subscribers", file)
	assert.Contains(t, s.nettb.Run("status", "va").Stdout, "passes br0 spends group g twice")
	assert.Contains(t, set("eth0", "--subscribers", file), "passes br0 spends the subscribers' plans twice")
	assert.NotContains(t, set("eth0", "--subscriber-side", "src"), "twice")
}
