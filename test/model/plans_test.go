package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/loader"
)

// plan is that of the only subscriber. The zero plan is none.
type plan struct {
	rate, site string
	// quota is in bytes a month.
	quota uint64
	// A boosted one never comes to the end of its boost. One by MAC has no IP address.
	isSuspended, isBoosted, isByMAC bool
}

// badPlan stands for a file with a bad row.
var badPlan = plan{rate: "fast"}

var somePlans = []plan{
	{rate: tight, site: "north east"}, {rate: open, site: "north", quota: 9e9}, {rate: tight, site: "east"}, {rate: tight, site: "north", quota: 1e9}, {rate: "none", quota: 1e9},
	{rate: open, site: "north", isSuspended: true, quota: 1e9}, {rate: tight, isBoosted: true, quota: 2e9}, {rate: tight, site: "east", isByMAC: true},
}

const subscriberAddresses, subscriberMAC = "10.0.1.2 10.0.2.2", "02:00:00:00:01:01"

// cells are the plan's in a file, and its flags.
func (p plan) cells() []setting {
	addresses, burst, peak, quota := subscriberAddresses, "none", "none", "none"
	if p.quota > 0 {
		quota = fmt.Sprint(p.quota, "B/month")
	}
	if p.isByMAC {
		addresses = subscriberMAC
	}
	if p.isBoosted {
		burst, peak = "100MB", open
	}
	return []setting{
		{"addresses", addresses}, {"down", p.rate}, {"up", p.rate}, {"site", cmp.Or(p.site, "none")}, {"quota", quota},
		{"burst", burst}, {"peak", peak}, {"suspended", fmt.Sprint(p.isSuspended)},
	}
}

func planOf(s loader.SubscriberStats) plan {
	quota := cmp.Or(s.Usage, new(loader.Usage)).Quota.Allowance.Amount.Amount
	return plan{s.Rate.String(), s.Site, quota, s.IsSuspended, !s.Peak.IsZero(), len(s.MACs) > 0}
}

// standing is the plan in force, and the one that its file had when that was last read.
type standing struct{ plan, filed plan }

// planTrial is a change to the plan that is due to be undone: with some places' limits, or by itself
// after some hours.
type planTrial struct {
	before standing
	by     []place
	hours  int
}

// changePlan makes a change that stays, or with a trial one that does not.
func (m *model) changePlan(file string, to standing, trial *planTrial) {
	all := slices.Clone(m.tried[file])
	if trial == nil {
		all = nil
	} else if trial.before = m.plans[file]; trial.hours > 0 && len(all) > 0 && all[len(all)-1].hours > 0 {
		all[len(all)-1].hours = trial.hours
	} else {
		all = append(all, *trial)
	}
	m.plans[file], m.tried[file] = to, all
}

// setPlan is `nettb subscribers set`.
func (m *model) setPlan(file string, to plan, span int) {
	now := m.plans[file]
	switch isTried := len(m.tried[file]) > 0 && m.tried[file][0].before != now; {
	case now.plan == to && !isTried:
	case span > 0:
		m.changePlan(file, standing{to, now.filed}, &planTrial{hours: span})
	default:
		m.changePlan(file, standing{to, now.filed}, nil)
	}
}

// usePlans follows a change that gives a place a file of subscribers, or none. The places of one
// command share what it has read.
func (m *model) usePlans(at place, file string, rereads bool, span int) error {
	if rereads && m.files[file] == badPlan {
		return errors.New("the file has a bad row")
	}
	if span == 0 && m.trialEnds[at] > 0 {
		m.keepPlans(at, file)
	}
	switch filed := m.files[file]; {
	case !rereads || file == "":
	case m.plans[file].filed != filed && span > 0 && m.isInUse(file):
		m.changePlan(file, standing{filed, filed}, &planTrial{by: []place{at}})
		m.justTried = file
	case m.plans[file].filed != filed:
		m.changePlan(file, standing{filed, filed}, nil)
	case m.justTried == file:
		all := slices.Clone(m.tried[file])
		all[len(all)-1].by = append(slices.Clone(all[len(all)-1].by), at)
		m.tried[file] = all
	}
	if span == 0 {
		m.undoPlans(at)
	}
	return nil
}

// keepPlans lets go of a place's trials. One that no other place has stays, and so outdates those before it.
func (m *model) keepPlans(at place, file string) {
	var left []planTrial
	for _, trial := range m.tried[file] {
		trial.by = slices.DeleteFunc(slices.Clone(trial.by), func(other place) bool { return other == at })
		if left = append(left, trial); len(trial.by) == 0 && trial.hours == 0 {
			left = nil
		}
	}
	m.tried[file] = left
}

func (m *model) isInUse(file string) bool {
	for _, limits := range m.limits {
		if slices.ContainsFunc(limits[:], func(a *asked) bool { return a.limit().Subscribers.File == file }) {
			return true
		}
	}
	return false
}

func (m *model) isTryingPlans() bool { return len(m.tried["a.csv"])+len(m.tried["b.csv"]) > 0 }

func (m *model) undoPlans(at place) {
	m.endTrials(func(_ string, trial *planTrial) bool { return slices.Contains(trial.by, at) })
}

// endTrials puts a plan back when the last of its trials ends. An earlier one leaves that to the next.
func (m *model) endTrials(ends func(file string, trial *planTrial) bool) {
	for file, all := range m.tried {
		var left []planTrial
		var due *standing
		for _, trial := range all {
			if due != nil {
				trial.before, due = *due, nil
			}
			if ends(file, &trial) {
				due = &trial.before
			} else {
				left = append(left, trial)
			}
		}
		if m.tried[file] = left; due != nil {
			m.plans[file] = *due
		}
	}
}
