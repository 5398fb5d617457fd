//go:build tools

package tools

import (
	"bufio"
	"encoding/json"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const iperfSeconds = 3

func TestSetHoldsIperfToItsRate(t *testing.T) {
	t.Parallel()
	const bytesPerSecond, burst, largestPacket = 2_500_000, 625_000, 70 << 10
	for name, test := range map[string]struct{ set, iperf string }{
		"shaped TCP":   {"--mode shape", "--parallel 4"},
		"policed TCP":  {"--mode police", ""},
		"TCP download": {"--ingress", "--reverse"},
		"UDP flood":    {"", "--udp --bitrate 60M"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			network := labtest.Pair(t)
			labtest.Nettb(t, network.Sender.Namespace).Must(strings.Fields("set eth0 --rate 20mbit --burst 625kB " + test.set)...)
			startIperfServer(t, network.Receiver)

			start := time.Now()
			received := runIperfClient(t, network, strings.Fields(test.iperf))
			assert.LessOrEqual(t, received, time.Since(start).Seconds()*bytesPerSecond+burst+largestPacket)
			assert.Greater(t, received, float64(iperfSeconds*bytesPerSecond/2), "half of the rate gets through")
		})
	}
}

func startIperfServer(t *testing.T, end *lab.End) {
	t.Helper()
	server := exec.CommandContext(t.Context(), "iperf3", "--server", "--one-off", "--forceflush", "--interval", "0")
	output, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, end.Start(server))
	t.Cleanup(func() { _ = server.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "listening") {
			return
		}
	}
	t.Fatal("iperf3 ended before it listened")
}

// runIperfClient returns the bytes of payload that arrived.
func runIperfClient(t *testing.T, network *lab.Network, flags []string) float64 {
	t.Helper()
	flags = append(flags, "--client", network.Receiver.IPv4.String(), "--time", strconv.Itoa(iperfSeconds), "--json")
	output, err := network.Sender.Output(exec.CommandContext(t.Context(), "iperf3", flags...))
	require.NoError(t, err, "%s", output)
	var report struct {
		End struct {
			Received struct{ Bytes float64 } `json:"sum_received"`
		}
	}
	require.NoError(t, json.Unmarshal(output, &report))
	return report.End.Received.Bytes
}
