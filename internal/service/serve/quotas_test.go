package serve

import (
	"context"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func TestTheLogHasEachExhaustionAndResetOnce(t *testing.T) {
	type reading struct {
		second, resets int64
		used           uint64
		logged         string
	}
	for allowance, readings := range map[string][]reading{
		"10p/100s": {
			{1, 100, 9, ""}, {2, 100, 10, "exhausted"}, {3, 100, 10, ""}, {101, 200, 0, "reset"}, {201, 300, 4, ""},
			{301, 400, 10, "reset exhausted"}, {401, 500, 10, "reset exhausted"},
		},
		"10p/2s": {{1, 2, 10, "exhausted"}, {3, 4, 10, "reset"}, {5, 6, 10, ""}, {63, 64, 10, "exhausted"}},
	} {
		var limit policy.Limit
		require.NoError(t, limit.Set("quota", allowance))
		var watch quotaWatch
		for _, r := range readings {
			var log strings.Builder
			watch.note(slog.New(slog.NewTextHandler(&log, nil)),
				[]loader.Usage{{Quota: limit.Quota, Used: r.used, Resets: time.Unix(r.resets, 0)}}, time.Unix(r.second, 0))
			var logged []string
			for _, found := range regexp.MustCompile(`msg="quota (\w+)"`).FindAllStringSubmatch(log.String(), -1) {
				logged = append(logged, found[1])
			}
			assert.Equal(t, r.logged, strings.Join(logged, " "), "%s at second %d", allowance, r.second)
		}
	}
}

func TestANewPeriodIsNotLoggedAsAReset(t *testing.T) {
	var watch quotaWatch
	var log strings.Builder
	for _, period := range []policy.Period{policy.Day, policy.Month} {
		quota := policy.Quota{Allowance: policy.Allowance{Amount: policy.Size{Amount: 10, Unit: policy.Packets}, Period: period}}
		watch.note(slog.New(slog.NewTextHandler(&log, nil)), []loader.Usage{{Quota: quota, Used: 5, Resets: time.Now().Add(period.Length())}}, time.Now())
	}
	assert.Empty(t, log.String())
}

func TestUsageIsSavedEachMinute(t *testing.T) {
	t.Parallel()
	n, dataDir := labtest.Pair(t, labtest.Silent), labtest.DataDir(t)
	l, sink := loader.New(loader.Options{StateDir: labtest.StateDir(t), DataDir: dataDir}), labtest.Sink(t, n.Receiver)
	var limit policy.Limit
	require.NoError(t, limit.Set("quota", "100p/1h"))
	require.NoError(t, n.Sender.Do(func() error { return l.Set(t.Context(), policy.Target{Interface: "eth0"}, policy.Egress, limit) }))
	for minute := range 2 {
		_, err := lab.UDP{Count: 3}.Send(t.Context(), n.Sender, sink.Addr)
		require.NoError(t, err)
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			u := upkeep{loader: l.SavingOnRequest(), faults: journal{log: slog.New(slog.NewTextHandler(t.Output(), nil))}}
			var running sync.WaitGroup
			running.Go(func() { u.run(ctx, nil) })
			time.Sleep(time.Minute - time.Second)
			saved, err := usage.NewKeeper(t.TempDir(), t.TempDir(), dataDir).Read([]maps.Quota{{Quota: limit.Quota, Name: "eth0 egress * packets"}})
			require.NoError(t, err)
			assert.EqualValues(t, 3*(minute+1), saved.Counts[0].Used())
			running.Wait()
		})
	}
}
