package usage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// Provide gives each quota a count in the kernel, after Open. Previous are the limit's quotas so far.
func (k Keeper) Provide(quotas, previous []maps.Quota) error {
	changing.Lock()
	defer changing.Unlock()
	return k.with(func(v *view) error {
		var lacking []maps.Quota
		for _, quota := range quotas {
			_, isInForce, err := v.inForce(quota)
			if err != nil {
				return err
			} else if !isInForce || !slices.ContainsFunc(previous, func(old maps.Quota) bool { return old.Name == quota.Name }) {
				lacking = append(lacking, quota)
			}
		}
		if lacking == nil {
			return nil
		}
		return errors.Join(k.askForSaver(), v.withStore(func() error {
			err := v.verify()
			for i := 0; err == nil && i < len(lacking); i++ {
				err = v.provide(lacking[i].Name, maps.WindowOf(lacking[i].Quota))
			}
			return err
		}))
	})
}

// verify makes sure that no count starts from nothing because damage hides it.
func (v *view) verify() error {
	if v.store == nil {
		return nil
	}
	return store.Quotas.Verify(v.store)
}

func (v *view) provide(name string, window maps.Window) error {
	if err := v.complete(name); err != nil {
		return err
	}
	f, err := v.family(name, window)
	if err != nil {
		return err
	}
	old, hasOld := f.members[name]
	if hasOld && old.isInKernel && old.Window == window && f.missed(old.QuotaCount) == 0 {
		return nil
	}
	count, err := f.startingCount(name, window)
	if err != nil {
		return err
	}
	if hasOld && old.Window != window && !old.IsPartial {
		waiting := old.QuotaCount
		waiting.Name = parked(name, old.Window)
		if err := v.put(waiting); err != nil {
			return err
		}
	}
	if !old.isInKernel {
		return v.put(count)
	}
	return v.replace(count, old.Ever)
}

// replace puts a count in the place of the kernel's, with all that has been spent there since a reading.
func (v *view) replace(count maps.QuotaCount, read maps.Ever) error {
	now, _, err := v.inKernel(count.Name)
	if err != nil {
		return err
	}
	left, arrived := now.Ever.Egress-read.Egress, now.Ever.Ingress-read.Ingress
	count.Ever = maps.Ever{Egress: count.Ever.Egress + left, Ingress: count.Ever.Ingress + arrived}
	return v.put(count.Plus(left + arrived))
}

// complete adds what was saved to a count that began while the store could not be read.
func (v *view) complete(name string) error {
	partial, _, err := v.inKernel(name)
	if err != nil || !partial.IsPartial || v.isUnread {
		return err
	}
	f, err := v.family(name, partial.Window)
	if err != nil {
		return err
	}
	count, err := f.startingCount(name, partial.Window)
	if err != nil {
		return err
	}
	if old, hasOld := f.members[name]; hasOld && old.Window != partial.Window {
		old.Name = parked(name, old.Window)
		if err := v.put(old.QuotaCount); err != nil {
			return err
		}
	}
	count.Ever = maps.Ever{Egress: count.Ever.Egress + partial.Ever.Egress, Ingress: count.Ever.Ingress + partial.Ever.Ingress}
	return v.replace(count.Plus(v.current(partial).Used()), partial.Ever)
}

func (v *view) put(count maps.QuotaCount) error {
	if v.table == nil {
		return errors.New("the pins of the quotas' usage are gone; try again")
	}
	if len(count.Name) > maps.LongestQuotaName {
		if err := writeScratch(v.scratch, nameKind+digest(count.Name), count.Name); err != nil {
			return err
		}
	}
	return v.table.Put(count, v.now)
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

// enteredShelf notes when a reading was last entered for a quota or a subscriber.
const enteredShelf = "entered"

// Enter puts a reading in place of a quota's own count. If only saving fails, it is in force all the same.
func (k Keeper) Enter(quota maps.Quota, used uint64) error {
	table, err := k.Open()
	if err != nil {
		return err
	}
	defer table.Close()
	return k.with(func(v *view) error {
		if err := v.withStore(func() error { return v.enter(quota.Name, maps.WindowOf(quota.Quota), used) }); err != nil {
			return err
		}
		return k.UseStore(func(s *store.Store) error { return s.SetTime(enteredShelf, quota.Name, v.now.Wall) })
	})
}

// enter also gives the reading to the counterparts that would otherwise come back with their own.
func (v *view) enter(name string, window maps.Window, used uint64) error {
	if err := v.complete(name); err != nil {
		return err
	}
	f, err := v.family(name, window)
	if err != nil {
		return err
	}
	count, err := f.startingCount(name, window)
	if err != nil {
		return err
	}
	count = count.Reading(used)
	if err := v.put(count); err != nil {
		return err
	}
	for _, other := range counterparts(name) {
		if _, isFound := f.own(other, window); !isFound {
			continue
		}
		// Two counts that become one go on from the larger.
		most := used
		for _, direction := range spenders(other) {
			if theirs, isFound := f.own(relative(name, direction), window); isFound && !slices.Contains(spenders(name), direction) {
				most = max(most, theirs.Used())
			}
		}
		if count.Name = other; f.members[other].Window != window {
			count.Name = parked(other, window)
		}
		if err := v.put(count.Reading(most)); err != nil {
			return err
		}
	}
	return nil
}
