package usage

import (
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Past is what the store knows of a quota beyond its count.
type Past struct {
	// Since, if set, is when counting began, and no reading has made up for the time before.
	Since time.Time
	// LeftBehind are the counts that it may have had under an earlier name.
	LeftBehind []maps.QuotaCount
}

// Pasts returns one for each quota. A count is left behind if no limit has its name now, its window
// is not over, and a later quota differs from it only in the name of the rule or of the target.
func (k Keeper) Pasts(quotas []maps.Quota, inUse []string) (pasts []Past, err error) {
	pasts = make([]Past, len(quotas))
	if len(quotas) == 0 || !k.hasSaved() {
		return pasts, nil
	}
	isInUse := map[string]bool{}
	for _, name := range inUse {
		for _, each := range append(counterparts(name), name) {
			isInUse[each] = true
		}
	}
	err = k.with(func(v *view) error {
		return k.UseStore(func(s *store.Store) error {
			accounts, err := readAccounts(s)
			if err != nil {
				return err
			}
			began, unused, err := v.unused(s, isInUse)
			for i := 0; err == nil && i < len(quotas); i++ {
				pasts[i], err = pastOf(s, quotas[i].Name, accounts, began, unused)
			}
			return err
		})
	})
	return pasts, err
}

// unused also returns when each family began.
func (v *view) unused(s *store.Store, isInUse map[string]bool) (began map[string]time.Time, unused []maps.QuotaCount, err error) {
	rows, err := store.Quotas.Select(s, "true")
	began = map[string]time.Time{}
	for _, row := range rows {
		saved, err := decodeQuotaRow(row)
		if err != nil {
			return nil, nil, err
		} else if isParked(row.Name) {
			continue
		}
		key := relative(row.Name, maps.Both)
		if first, isKnown := began[key]; !isKnown || saved.began.Before(first) {
			began[key] = saved.began
		}
		if count := v.current(saved.QuotaCount); !isInUse[row.Name] && count.Used() > 0 {
			count.Read = saved.Read
			unused = append(unused, count)
		}
	}
	return began, unused, err
}

func pastOf(s *store.Store, name string, accounts Accounts, began map[string]time.Time, unused []maps.QuotaCount) (past Past, err error) {
	var entered time.Time
	for _, name := range append(counterparts(name), name) {
		at, err := s.Time(enteredShelf, name)
		if err != nil {
			return past, err
		} else if at.After(entered) {
			entered = at
		}
	}
	own := maps.ParseQuotaName(name)
	ownBegan, isSaved := began[relative(name, maps.Both)]
	if entered.IsZero() {
		past.Since = ownBegan
	}
	for _, count := range unused {
		isOlder := !isSaved || began[relative(count.Name, maps.Both)].Before(ownBegan)
		if old := maps.ParseQuotaName(count.Name); isOlder && entered.Before(count.Read) && accounts.mayBeRenamed(old, own) {
			old.Target = accounts.OwnerOf(old.Target).Target.String()
			count.Name = old.String()
			past.LeftBehind = append(past.LeftBehind, count)
		}
	}
	return past, nil
}

// mayBeRenamed leaves out the targets that come and go.
func (a Accounts) mayBeRenamed(old, now maps.QuotaName) bool {
	if old.Direction != now.Direction || old.Unit != now.Unit {
		return false
	} else if old.Target == now.Target {
		return old.Rule != "" && now.Rule != ""
	}
	was, is := a.OwnerOf(old.Target), a.OwnerOf(now.Target)
	return old.Rule == now.Rule && was != is && !was.isPassing() && !is.isPassing()
}

func (o Owner) isPassing() bool {
	return o.Namespace != "" || o.Target.Kind == policy.Container || o.Target.Kind == policy.Pod
}
