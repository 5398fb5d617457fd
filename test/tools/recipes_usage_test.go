//go:build tools

package tools

import (
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/internal/usage/store"
)

func (r *reader) sendKilobytes(from *lab.End, to netip.AddrPort, count int) {
	_, err := lab.UDP{Count: count}.Send(r.Context(), from, to)
	require.NoError(r, err)
}

// The machine's clock stays as it is, so the month that was counted is moved back in the store.
func (r *reader) lastMonthIsBilled() {
	lan, plans := r.ends["lan0"], filepath.Join(r.dir, "billed.csv")
	require.NoError(r, os.WriteFile(plans, []byte("name,addresses,down\nann,"+lan.Peer.IPv4.String()+",1gbit\n"), 0o600))
	r.nettb.Must("set", "lan0", "--subscribers", plans)
	sink := labtest.Sink(r.T, lan.Peer).Addr
	r.sendKilobytes(lan, sink, 30)
	r.nettb.Must("save-usage")
	require.NoError(r, store.Dir(r.nettb.DataDir).Use(func(s *store.Store) error {
		months, err := store.SubscriberHistory.Select(s, "span = 'month'")
		require.NoError(r, err)
		require.NoError(r, store.SubscriberHistory.Delete(s, "span = 'month'"))
		earlier, _ := usage.Month.Around(time.Unix(months[0].Starts-1, 0).UTC(), 0)
		months[0].Starts = earlier.Unix()
		return store.SubscriberHistory.Put(s, months[0])
	}))
	r.sendKilobytes(lan, sink, 5)
	bill := r.nettb.Must("usage", "lan0", "--by", "month", "--subscribers", "--from", "last-month", "--to", "last-month", "--csv").Stdout
	assert.Regexp(r, `^target,.*\nlan0,egress,,ann,[^,]+,\d+,30000,30,\n$`, bill)
}

// With so few samples the percentile is the highest. The receiver's arrivals are the capture.
func (r *reader) thePercentileAgrees() {
	if left := time.Until(time.Now().Truncate(usage.SampleLength).Add(usage.SampleLength)); left < 5*time.Second {
		time.Sleep(left)
	}
	r.nettb.Must("save-usage")
	sink := labtest.Sink(r.T, r.ends["eth0"].Peer)
	for range 30 {
		r.sendKilobytes(r.ends["eth0"], sink.Addr, 100)
		time.Sleep(5 * time.Millisecond)
	}
	months := labtest.JSON[struct {
		History []struct {
			P95 float64 `json:"p95_bits_per_second"`
		}
	}](r.nettb, "usage", "eth0", "--egress", "--by", "month").History
	assert.InEpsilon(r, float64(sink.Total())*8/300, months[len(months)-1].P95, 0.01)
}
