package usage

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// savedCount is a maps.QuotaCount as the store has it. Its times are in nanoseconds since 1970, or 0.
type savedCount struct {
	Calendar  string   `json:"calendar,omitzero"`
	ResetDay  uint8    `json:"reset_day,omitzero"`
	Length    int64    `json:"length_ns,omitzero"`
	IsSliding bool     `json:"sliding,omitzero"`
	Spent     []uint64 `json:"spent"`
	Read      int64    `json:"read_ns"`
	Ends      int64    `json:"ends_ns"`
	Left      int64    `json:"left_ns,omitzero"`
	LeftUsed  uint64   `json:"left_used,omitzero"`
	Lost      int64    `json:"lost_ns,omitzero"`
	Egress    uint64   `json:"ever_egress,omitzero"`
	Ingress   uint64   `json:"ever_ingress,omitzero"`
}

func toSaved(c maps.QuotaCount) savedCount {
	return savedCount{
		string(c.Window.Calendar), c.Window.ResetDay, int64(c.Window.Length), c.Window.IsSliding, c.Spent,
		maps.UnixNano(c.Read), maps.UnixNano(c.Ends), maps.UnixNano(c.Left), c.LeftUsed, maps.UnixNano(c.Lost), c.Ever.Egress, c.Ever.Ingress,
	}
}

func (s *savedCount) window() maps.Window {
	return maps.Window{IsSliding: s.IsSliding, Calendar: policy.Period(s.Calendar), ResetDay: s.ResetDay, Length: time.Duration(s.Length)}
}

func (s *savedCount) count(name string) maps.QuotaCount {
	return maps.QuotaCount{
		Name: name, Window: s.window(), Spent: s.Spent, Read: maps.FromUnixNano(s.Read), Ends: maps.FromUnixNano(s.Ends),
		Left: maps.FromUnixNano(s.Left), LeftUsed: s.LeftUsed, Lost: maps.FromUnixNano(s.Lost), Ever: maps.Ever{Egress: s.Egress, Ingress: s.Ingress},
	}
}

// savedQuota is a quota's row in the store.
type savedQuota struct {
	maps.QuotaCount
	began time.Time
}

func decodeQuotaRow(row store.Quota) (savedQuota, error) {
	var saved savedCount
	if err := json.Unmarshal([]byte(row.Count), &saved); err != nil || len(saved.Spent) != saved.window().Steps() {
		return savedQuota{}, fmt.Errorf("the count of %q cannot be read", row.Name)
	}
	return savedQuota{saved.count(row.Name), time.Unix(0, row.BeganNs)}, nil
}

func findQuota(s *store.Store, name string) (saved savedQuota, isFound bool, err error) {
	row, isFound, err := store.Quotas.Find(s, "name = ?", name)
	if isFound {
		saved, err = decodeQuotaRow(row)
	}
	return saved, isFound && err == nil, err
}

func putQuota(s *store.Store, count maps.QuotaCount, began time.Time) error {
	text, err := json.Marshal(toSaved(count))
	if err != nil {
		return err
	}
	return store.Quotas.Put(s, store.Quota{Name: count.Name, BeganNs: began.UnixNano(), SavedNs: today(count.Read).UnixNano(), Count: string(text)})
}

// isTheSame reports whether a saved count would come back as the kernel has it now. An end that counts
// from boot is never read twice alike.
func isTheSame(saved, count maps.QuotaCount, now maps.Date) bool {
	if saved.Window != count.Window || saved.Window == (maps.Window{}) {
		return saved.Window == count.Window
	}
	saved, count = saved.At(now.Wall, now.Calendar), count.At(now.Wall, now.Calendar)
	return slices.Equal(saved.Spent, count.Spent) && saved.Ever == count.Ever && saved.Lost.Equal(count.Lost) && saved.Ends.Sub(count.Ends).Abs() < time.Second
}
