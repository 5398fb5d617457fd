package usage

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const oldQuotasFile = "usage"

var oldFileName = regexp.MustCompile(`^(usage|subscribers-[0-9a-f]{16})$`)

func oldFiles(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if oldFileName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// migrate takes in each file of version 1 in one step, and then renames it. Taking one in again
// changes nothing, so it can be killed anywhere, and an old service may go on writing until it stops.
func migrate(s *store.Store, dir string) error {
	for _, name := range oldFiles(dir) {
		path := filepath.Join(dir, name)
		data, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			continue // another process has just done it
		} else if err != nil {
			return err
		}
		file, isWhole := decode(data)
		subscribers, isComplete := file.subscribers()
		suffix := ".version-1"
		err = s.Write(func() error {
			switch {
			case !isWhole || !isComplete:
				suffix = ".damaged-" + time.Now().UTC().Format("20060102T150405.000Z")
				return s.MarkLost(time.Now())
			case name == oldQuotasFile:
				return errors.Join(s.MarkLost(file.Lost), migrateQuotas(s, file.Quotas), migrateAccounts(s, file.Quotas))
			default:
				return errors.Join(s.MarkLost(file.Lost), raiseSaved(s, name, subscribers, dateNow()))
			}
		})
		if err == nil {
			err = os.Rename(path, path+suffix)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

// dateNow has no calendar, and so only serves to compare counts.
func dateNow() maps.Date { return maps.Date{Moment: maps.ThisMoment()} }

func migrateQuotas(s *store.Store, counts []maps.QuotaCount) error {
	read := map[string]time.Time{}
	for _, count := range counts {
		read[count.Name] = count.Read
	}
	for _, count := range counts {
		// Release 0.2.0 went on from the counterpart that had counted last. This one cannot catch up.
		isOutdated := false
		for _, other := range counterparts(count.Name) {
			isOutdated = isOutdated || read[other].After(count.Read)
		}
		saved, isSaved, err := findQuota(s, count.Name)
		if err == nil && !isOutdated && (!isSaved || count.Read.After(saved.Read) && isFuller(count, saved.QuotaCount, dateNow())) {
			count.Ever = saved.Ever
			err = putQuota(s, count, time.Unix(0, 0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func migrateAccounts(s *store.Store, counts []maps.QuotaCount) error {
	accounts, err := readAccounts(s)
	for _, count := range counts {
		account := maps.ParseQuotaName(count.Name).Target
		if _, isNoted := accounts[account]; err == nil && !isNoted && FirstOwner(account).Target.Kind == policy.Interface {
			accounts[account] = holding{Owner: FirstOwner(account), IsAnywhere: true}
			err = accounts.put(s, account)
		}
	}
	return err
}

func (f oldFile) subscribers() (all []table.Counts, isWhole bool) {
	quotas := make(map[string]*maps.QuotaCount, len(f.Quotas))
	for i := range f.Quotas {
		quotas[f.Quotas[i].Name] = &f.Quotas[i]
	}
	all = make([]table.Counts, len(f.Counters))
	for i, old := range f.Counters {
		numbers := numbersOf(&all[i].SubscriberCounts)
		if len(old.Numbers) != 1+len(numbers) {
			return nil, false
		}
		all[i].Name, all[i].Removed = old.Name, old.Numbers[0]
		for j, number := range numbers {
			*number = uint64(old.Numbers[1+j])
		}
		if count := quotas[old.Name]; count != nil {
			all[i].QuotaCount = *count
		}
	}
	return all, true
}
