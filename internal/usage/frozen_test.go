package usage

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// thaw puts a store of version 1 into a new data folder. Never write that file anew: it must open in every later build.
// In it, eth0 was renamed wan0 and got a quota for a day, and lan0 had subscribers, of whom two were changed by hand.
func thaw(t *testing.T) Keeper {
	k := NewKeeper(t.TempDir(), t.TempDir(), t.TempDir())
	packed, err := os.Open("testdata/usage-1.db.gz")
	require.NoError(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	require.NoError(t, err)
	data, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(k.File(), data, 0o600))
	require.NoError(t, k.SetZone("Asia/Tokyo"))
	return k
}

var frozenPlans = table.Home{}.Of("/run/p/plans.csv")

func TestAStoreOfVersion1HasItsCounts(t *testing.T) {
	k, saved := thaw(t), time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)
	assert.Equal(t, "wan0", k.Accounts().OwnerOf("eth0").String())
	var found []string
	note := func(count maps.QuotaCount) {
		found = append(found, fmt.Sprint(count.Name, " ", count.Window, " ", count.Used(), " until ", count.Ends.UTC().Format(time.DateOnly)))
	}
	require.NoError(t, k.UseStore(func(s *store.Store) error {
		rows, err := store.Quotas.Select(s, "true ORDER BY name")
		require.NoError(t, err)
		for _, row := range rows {
			quota, err := decodeQuotaRow(row)
			require.NoError(t, err)
			note(quota.QuotaCount)
		}
		subscribers, err := readSaved(s, frozenPlans.Name(), maps.Moment{Wall: saved})
		require.NoError(t, err)
		require.Len(t, subscribers, 1)
		ann := subscribers[0]
		assert.Equal(t, "ann {6 6000} {2 2000} 8000", fmt.Sprint(ann.Name, " ", ann.Down.Passed, ann.Up.Passed, ann.QuotaCount.Used()))
		assert.True(t, s.Lost.IsZero())
		return store.Cursors.Verify(s)
	}))
	assert.Equal(t, []string{
		"eth0 egress * bytes {false day 0 0s} 7000 until 2027-01-01",
		"eth0 egress * bytes@month,15,0,false {false month 15 0s} 120000007000 until 2027-01-14",
		"eth0 egress dns packets {true  0 6h0m0s} 3 until 2026-12-31",
	}, found)
}

func TestAStoreOfVersion1HasItsHistory(t *testing.T) {
	k := thaw(t)
	const ofLAN = "lan0 egress 01-01T00 6000, lan0 ingress 01-01T00 2000"
	for _, c := range []struct {
		Query
		want string
	}{
		{Query{Span: Hour, Rule: "dns"}, "eth0 egress 01-01T07 3000"},
		{Query{Span: Day}, "eth0 egress 01-01T00 7000, " + ofLAN},
		{Query{Span: Month}, "eth0 egress 12-15T00 7000, " + ofLAN},
		{Query{Span: Day, Subscriber: "ann"}, ofLAN},
		{Query{Span: Month, AllSubscribers: true}, ofLAN},
	} {
		var found []string
		c.Label = asSaved
		lost, err := k.History(c.Query, func(periods []Period) error {
			for _, p := range periods {
				found = append(found, fmt.Sprint(p.Target, " ", p.Direction, " ", p.Starts.Format("01-02T15"), " ", p.Bytes))
			}
			return nil
		})
		require.NoError(t, err)
		assert.True(t, lost.IsZero())
		assert.Equal(t, c.want, strings.Join(found, ", "))
	}
}

func TestAStoreOfVersion1HasItsPlans(t *testing.T) {
	k := thaw(t)
	const ann = "ann\t10.0.2.2/32 \t\t1gbit\t1gbit\t\t\t%s\t\t"
	changes, warning, err := k.SavedChanges(frozenPlans)
	require.NoError(t, err)
	assert.Empty(t, warning)
	assert.Equal(t, map[string]table.Standing{
		"ann": {Line: fmt.Sprintf(ann, "9GB/day"), Filed: fmt.Sprintf(ann, "1TB/month")},
		"cy":  {Line: "cy\t192.0.2.9/32 \t\t5mbit\t\t\t\t\t\t"},
	}, changes)
	lines, err := k.SavedLines(frozenPlans)
	require.NoError(t, err)
	assert.Equal(t, "bob\t192.0.2.1/32 \t\t1mbit\t1mbit\t\t\t\t\t\n"+fmt.Sprintf(ann, "1TB/month")+"\n", lines)
}
