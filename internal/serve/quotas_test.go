package serve

import (
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/loader"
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
