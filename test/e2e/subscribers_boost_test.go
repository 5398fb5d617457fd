package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestAShapedBoostGivesItsBurstAtItsPeakAndThenThePlan(t *testing.T) {
	labtest.NeedFQ(t)
	if !labtest.Steady() {
		t.Skip("needs a steady clock")
	}
	const plan, peak, burst, lasts = 2e6, 16e6, 2e6, 2 * time.Second
	nettb, n := onPair(t)
	file := plansFile(t, "name,addresses,down,burst,peak\nann,"+n.Receiver.IPv4.String()+",2mbit,2MB,16mbit\n")
	require.Contains(t, nettb.Must("set", "eth0", "--subscribers", file).Stdout, "shape (fq)")
	sink := labtest.Sink(t, n.Receiver)
	ctx, stop := context.WithTimeout(t.Context(), lasts+200*time.Millisecond)
	defer stop()
	_, err := lab.UDP{Rate: 1.2 * peak, Size: 1400}.Send(ctx, n.Sender, sink.Addr)
	require.NoError(t, err)

	start := sink.Arrivals()[0].At
	assert.InEpsilon(t, peak, sink.Rate(start.Add(100*time.Millisecond), start.Add(900*time.Millisecond)), 0.03)
	assert.InEpsilon(t, plan, sink.Rate(start.Add(1050*time.Millisecond), start.Add(lasts)), 0.03)
	beyondPlan := float64(sink.Bytes(start, start.Add(lasts))) - plan/8*lasts.Seconds()
	assert.InEpsilon(t, burst, beyondPlan/(1-plan/peak), 0.03, "the bytes that passed at the peak")
}
