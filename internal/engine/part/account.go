package part

import (
	"path"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/policy"
)

// chooseAccount returns the name under which the limit's usage is kept. Both directions have the same.
func (c *Change) chooseAccount() (string, error) {
	for _, rev := range []*record.Revision{c.Previous, c.Locator.Store.Load(c.ID.Opposite()).Latest()} {
		if rev != nil && rev.Usage.Name != "" {
			return rev.Usage.Name, nil
		}
	}
	if c.Target.Kind == policy.Pod || c.Target.Kind == policy.Group {
		return c.Target.String(), nil // these are never renamed
	}
	owners, err := NewOwners(c.Locator)
	isTaken := func(account string) bool {
		// A container may have been renamed since the last save.
		isOfRenamed := func(rec record.Record) bool {
			return rec.Target.Kind == policy.Container && rec.Target != c.Target && rec.Latest() != nil && rec.Latest().Usage.Name == account
		}
		return slices.ContainsFunc(owners.records, isOfRenamed) || owners.hasLimit(func(_ uint64, other string) bool { return other == account })
	}
	return owners.Choose(owners.For(c.Target), isTaken), err
}

// Owners finds whose usage a target means.
type Owners struct {
	usage.Accounts
	locator *target.Locator
	records []record.Record
}

// NewOwners reads the accounts, and the limits that count in them.
func NewOwners(l *target.Locator) (Owners, error) {
	records, err := l.Store.All()
	return Owners{l.Store.Usage().Accounts(), l, records}, err
}

// For takes a target, or a pattern, as the caller names it. A bare name means another interface in each
// namespace, so only one namespace goes by it: the machine's, or a nameless one that is the first to use
// a state folder and a data folder of its own. A name that release 0.2.0 has saved is the first's to use it.
func (o Owners) For(name policy.Target) usage.Owner {
	bare := usage.Owner{Target: name}
	if name.Kind != policy.Interface && name.Kind != policy.Pid {
		return bare
	}
	ns, err := o.locator.OpenFor(name)
	if err != nil {
		return bare
	}
	own := usage.Owner{Target: name, Namespace: ns.UniqueName()}
	if name.Kind == policy.Pid {
		return own
	}
	if !ns.IsMachines() {
		given, hasName := ns.GivenName()
		if hasName {
			own = usage.Owner{Target: policy.Target{Kind: policy.Netns, Owner: given, Interface: name.Interface}}
		}
		if !o.MayBeOf(own) && (hasName || o.keepsApart(own)) {
			return own
		}
	}
	if o.hasLimit(func(cookie uint64, account string) bool { return cookie != ns.Cookie && o.OwnerOf(account) == bare }) {
		return own
	}
	return bare
}

// keepsApart reports whether an owner in a nameless namespace uses one of the machine's folders, or has an account already.
func (o Owners) keepsApart(owner usage.Owner) bool {
	for account := range o.Accounts {
		if Owns(owner, o.OwnerOf(account)) {
			return true
		}
	}
	return o.locator.Store.Dir == state.DefaultDir || o.locator.Store.Usage().Dir() == usage.DefaultDir
}

// hasLimit reports whether an interface that exists counts in some account, given its namespace's cookie.
func (o Owners) hasLimit(matches func(cookie uint64, account string) bool) bool {
	for _, rec := range o.records {
		at, isInterface := rec.ID.Interface()
		if rev := rec.Latest(); isInterface && rev != nil && rev.Usage.Name != "" && !rev.IsPending() && matches(at.Namespace.Cookie, rev.Usage.Name) &&
			!(&Limit{Record: rec, Pins: o.locator.Store.PinsOf(rec.ID), Locator: o.locator}).IsGone(rev) {
			return true
		}
	}
	return false
}

// Owns reports whether an owner, whose interface may be a pattern, names another.
func Owns(pattern, other usage.Owner) bool {
	pattern, other = pattern.Identity(), other.Identity()
	if matches, _ := path.Match(pattern.Target.Interface, other.Target.Interface); matches {
		pattern.Target.Interface = other.Target.Interface
	}
	return pattern == other
}

// withOwner tells a revision's counters what its target is called now, if that is known and can change.
func withOwner(l *target.Locator, limit record.Record, rev *record.Revision, counters []usage.Counter) []usage.Counter {
	if len(counters) == 0 {
		return nil
	}
	var owner usage.Owner
	if _, isInterface := limit.ID.Interface(); isInterface {
		if device, err := l.Device(rev.Hooks[0].Address); err == nil {
			owner = usage.FirstOwner(rev.Usage.Name)
			owner.Target.Interface = device.Attrs().Name
		}
	} else if limit.Target.Kind == policy.Container {
		owner.Target = limit.Target
	}
	for i := range counters {
		counters[i].Owner = owner
	}
	return counters
}
