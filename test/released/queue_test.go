package released

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// Where the kernel has fq, the upgrade replaces the qdisc while packets wait in it.
func TestAFullQueueIsUpgraded(t *testing.T) {
	t.Parallel()
	const rate, queue = 2e6, 250 * time.Millisecond
	for release, lines := range map[labtest.Release][]string{
		labtest.FirstRelease:  {"--rule udp --proto udp --rate 1mbit"},
		labtest.SecondRelease: {"--share-by src", "--rule udp --proto udp --weight 1", "--rule dns --dport 53 --rate 100kbit"},
	} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			n := labtest.Routed(t, labtest.Silent)
			nettb, sink := labtest.Nettb(t, n.RouterOut.Namespace), labtest.Sink(t, n.Receiver)
			for _, line := range append([]string{"--rate 2mbit --mode shape --max-flows 256 --queue " + queue.String()}, lines...) {
				nettb.As(release).Must(strings.Fields("set out0 " + line)...)
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			start, flooded := time.Now(), make(chan error, 1)
			tcp, err := lab.TCP{}.Start(ctx, n.Sender, n.Receiver)
			require.NoError(t, err)
			go func() {
				_, err := lab.UDP{Rate: rate}.Send(ctx, n.Sender, sink.Addr)
				flooded <- err
			}()
			labtest.AwaitFloor(t, rate, sink.Meter, tcp.Meter)
			nettb.Must("upgrade")
			labtest.AwaitFloorOfEach(t, rate/2, sink.Meter, tcp.Meter)
			stop()
			require.NoError(t, tcp.Wait(), "the connection lives through it")
			require.NoError(t, <-flooded)

			const offloadedPacket = 70 << 10
			assert.LessOrEqual(t, float64(sink.Total()+tcp.Total()), rate/8*(time.Since(start)+queue).Seconds()+offloadedPacket)
			assert.Equal(t, "enforced", limits(nettb, "status")[0].State)
			nettb.Must("clear", "out0")
		})
	}
}
