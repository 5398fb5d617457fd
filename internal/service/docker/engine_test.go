package docker

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/loader"
)

// These are the engines that cannot be had for real; test/containers has Docker and Podman.

func listen(t *testing.T) (net.Listener, string) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, socket
}

// Only ErrAbsent lets the loader forget a container's limit.
func TestAMissingEngineIsNotAMissingContainer(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "s")
	for _, engine := range []*Engine{{sockets: []string{absent}}, {host: "unix://" + absent}} {
		_, err := engine.Locate(t.Context(), "db")
		assert.ErrorIs(t, err, ErrNoAnswer)
		assert.ErrorContains(t, err, absent)
		assert.NotErrorIs(t, err, loader.ErrAbsent)
	}
}

func TestAHungEngineIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	_, socket := listen(t)
	engine, start := &Engine{sockets: []string{socket + ".absent", socket}}, time.Now()
	for range 50 {
		_, err := engine.Locate(t.Context(), "web")
		require.ErrorContains(t, err, socket+" does not answer within 2s")
	}
	assert.Less(t, time.Since(start), 10*patience)
}

func TestOnlyAUnixSocketWillDo(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the engine was asked") }))
	defer server.Close()
	for _, scheme := range []string{"tcp://", "ssh://", ""} {
		_, err := (&Engine{host: scheme + server.Listener.Addr().String()}).Locate(t.Context(), "web")
		assert.ErrorContains(t, err, "is not a socket of this host")
	}
}

func TestAForwardedEngineNamesNoProcessHere(t *testing.T) {
	const beyondAnyPid = 1<<22 + 1
	for pid, want := range map[int]string{os.Getpid(): "is not on this host", beyondAnyPid: "has no process"} {
		listener, socket := listen(t)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"Id": %q, "Name": "/web", "State": {"Running": true, "Pid": %d}}`, strings.Repeat("5e", 32), pid)
		})}}
		server.Start()
		sandbox, err := (&Engine{host: "unix://" + socket}).Locate(t.Context(), "web")
		server.Close()
		assert.ErrorContains(t, err, want)
		assert.Empty(t, sandbox.Netns)
	}
}
