package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func awaitUndo(t *testing.T, nettb *labtest.Runner) {
	t.Helper()
	servetest.Await(t, "the undo", func() bool { return !strings.Contains(nettb.Must("status", "--json").Stdout, "until_unix_ms") })
}

func TestAnotherTargetsSubscribersKeepTheirBillsAndCounts(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	east, west := annsFile(t, "east.csv", n, "1GB/30d"), annsFile(t, "west.csv", n, "1GB/30d")
	bills := func() [2]uint64 {
		return [2]uint64{nettb.HistoryBytes(words("eth0 --by month --subscribers")...), nettb.HistoryBytes(words("lo --by month --subscribers")...)}
	}
	nettb.Must("set", "lo", "--mode", "police", "--subscribers", east)
	nettb.Must("set", "eth0", "--subscribers", west)
	spend(t, n.Sender, 30, 53)
	nettb.Must(words("usage lo --subscriber ann --set 1GB")...)
	nettb.Must(words("subscribers set lo hook --addresses 10.9.0.1 --down 1mbit")...)

	nettb.Must("set", "lo", "--subscribers", west, "--for", "1s")
	awaitUndo(t, nettb)
	spend(t, n.Sender, 2, 53)
	assert.Equal(t, [2]uint64{32_000, 0}, bills())
	assert.Equal(t, []uint64{1e9}, usedBytes(nettb, "lo"))

	nettb.Must("set", "lo", "--subscribers", west)
	nettb.Must("clear", "lo")
	spend(t, n.Sender, 1, 53)
	assert.Equal(t, [2]uint64{33_000, 0}, bills())
	assert.Equal(t, []uint64{33_000}, usedBytes(nettb, "eth0"))
	assert.Equal(t, map[string]uint64{"ann": 1e9}, ratesOf(nettb))
}

func TestSubscribersCountsMoveDuringATrialOfAnotherSetting(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", annsFile(t, "east.csv", n, "1GB/30d"))
	nettb.Must(words("set eth0 --rule dns --dport 5353 --for 1h")...)
	spend(t, n.Sender, 3, 53)
	nettb.Must("set", "eth0", "--subscribers", annsFile(t, "west.csv", n, "1GB/30d"))
	assert.Equal(t, []uint64{3000}, usedBytes(nettb, "eth0"))
}

func TestSubscribersCountsMoveWithWhatTheOtherDirectionHasNotSaved(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	east, west := annsFile(t, "east.csv", n, "1GB/30d"), annsFile(t, "west.csv", n, "1GB/30d")
	nettb.Must("set", "eth0", "--subscribers", east)
	nettb.Must("set", "eth0", "--ingress", "--subscribers", east)
	nettb.Must("clear", "eth0", "--ingress")
	spend(t, n.Sender, 3, 53)
	nettb.Must("set", "eth0", "--ingress", "--subscribers", west)
	assert.Equal(t, []uint64{3000}, usedBytes(nettb, "eth0 --ingress"))
}

func TestSubscribersChangesByHandFollowARenamedFile(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	rename := func(flags ...string) {
		nettb.Must(append([]string{"set", "eth0", "--subscribers", subscribersFile(t, "a,10.1.0.1,1mbit", "b,10.1.0.2,1mbit")}, flags...)...)
	}
	rename()
	nettb.Must(words("subscribers set eth0 hook --addresses 10.9.0.1 --down 8mbit")...)
	nettb.Must(words("subscribers set eth0 a --down 2mbit")...)
	nettb.Must(words("subscribers remove eth0 b")...)
	for _, step := range []string{"nothing", "clear", "reboot", "trial"} {
		switch step {
		case "clear":
			nettb.Must("clear", "eth0")
		case "reboot":
			nettb, _ = shutDown(t, nettb)
		}
		if step == "trial" {
			rename("--for", "1h")
			nettb.Must("set", "eth0")
		} else {
			rename()
		}
		assert.Equal(t, map[string]uint64{"a": 2e6, "hook": 8e6}, ratesOf(nettb), step)
	}
}

func TestASubscribersNewPeriodIsRightAtOnce(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", annsFile(t, "a.csv", n, "2TB/366d"))
	nettb.Must(words("usage eth0 --subscriber ann --set 1500GB")...)
	for i, quota := range []string{"10GB/48h", "50GB/7d"} {
		nettb.Must("subscribers", "set", "eth0", "ann", "--quota", quota)
		spend(t, n.Sender, 1, 53)
		assert.Equal(t, []uint64{1000 * uint64(i+1)}, usedBytes(nettb, "eth0"), quota)
	}
	nettb.Must(words("subscribers revert eth0 ann")...)
	assert.Equal(t, []uint64{1500e9 + 2000}, usedBytes(nettb, "eth0"))

	nettb.Must(words("subscribers set eth0 ann --quota 1GB/200ms --for 1s")...)
	spend(t, n.Sender, 1, 53)
	servetest.Await(t, "the undo", func() bool { return !strings.Contains(nettb.Must("status").Stdout, "on trial") })
	assert.Equal(t, []uint64{1500e9 + 3000}, usedBytes(nettb, "eth0"))
}

func TestUsageOfSubscribersWithNoQuota(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", subscribersFile(t, "a,10.1.0.1,1mbit"))
	assertRefused(t, nettb.Run("usage", "eth0"), 1, "--by day")
	assertRefused(t, nettb.Run(words("usage eth0 --subscriber nobody --by day")...), 1, "nobody is not a subscriber of eth0")
	nettb.Must(words("usage eth0 --subscriber a --by day")...)
}

// zonesOfOneMonth returns two zones, as far apart as can be, that stay in the same month for the next hour.
func zonesOfOneMonth() []string {
	monthAt := func(hours int) time.Month { return time.Now().UTC().Add(time.Duration(hours) * time.Hour).Month() }
	west, east := -12, 14
	for monthAt(west) != monthAt(east+1) {
		if monthAt(west) == monthAt(1) {
			east--
		} else {
			west++
		}
	}
	return []string{fmt.Sprintf("Etc/GMT%+d", -west), fmt.Sprintf("Etc/GMT%+d", -east)}
}

func TestASubscribersMonthGoesOnUnderANewZone(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", annsFile(t, "a.csv", n, "1TB/30d"))
	for i, zone := range zonesOfOneMonth() {
		nettb.Must("usage", "--time-zone", zone)
		spend(t, n.Sender, 1, 53)
		bill := nettb.Must(words("usage eth0 --by month --subscribers --csv")...).Stdout
		assert.Regexp(t, fmt.Sprintf(`^[^\n]*\n[^\n]*,%d000,%[1]d,\n$`, i+1), bill)
	}
}

func TestAChangeOfSideLeavesTheEarlierBill(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	bill := func() uint64 { return nettb.HistoryBytes(words("eth0 --by month --subscribers")...) }
	nettb.Must("set", "eth0", "--subscribers", annsFile(t, "a.csv", n, "1GB/30d"))
	spend(t, n.Sender, 30, 53)
	nettb.Must(words("set eth0 --subscriber-side src")...)
	assert.EqualValues(t, 30_000, bill())

	nettb.Must(words("set eth0 --subscriber-side dst")...)
	spend(t, n.Sender, 2, 53)
	assert.EqualValues(t, 32_000, bill())
}
