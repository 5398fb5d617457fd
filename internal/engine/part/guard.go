package part

import (
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
)

// guard polices a sandbox's upload on the host's end of its veth, where the sandbox cannot reach.
// It holds one that gets around the limiter inside to the same rates and quotas.
type guard struct{ program }

func (*guard) Plan(c *Change) error {
	if len(c.Next.Outside) == 0 || c.Next.Limit.Observe {
		return nil
	}
	resolved, _ := Resolve(c.Next) // Build reports its error
	if guarded := guardLimit(resolved); LimitsAnything(guarded) || guarded.HasQuota() || guarded.Group.Name != "" {
		c.Next.Parts[record.GuardPart] = &record.Part{Hooks: c.Next.Outside}
	}
	return nil
}

func (g *guard) Build(c *Change) error {
	config, err := Config(c.Next)
	if err != nil || !IsGuarded(c.Next) {
		return err
	}
	if config = guardConfig(config); config.NeedsQuotaTable() {
		if config.QuotaTable, err = c.Locator.Store.Usage().Open(); err != nil {
			return err
		}
		defer config.QuotaTable.Close()
	}
	closeParents, err := openParents(c, &config)
	defer closeParents()
	if err != nil {
		return err
	}
	return g.build(c, record.GuardPart, config)
}

// IsGuarded reports whether a revision has a guard.
func IsGuarded(rev *record.Revision) bool { return rev.Part(record.GuardPart) != nil }

func (*guard) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	return examineProgram(l, "its guard", rev.Part(record.GuardPart), found)
}

func (*guard) Notes(_ *Limit, rev *record.Revision) []string {
	if len(rev.Inside) == 0 {
		return nil
	}
	inside := 0
	for _, at := range rev.Hooks {
		if at.Namespace.Cookie == rev.Inside[0].Namespace.Cookie {
			inside++
		}
	}
	const escape = "with NET_ADMIN or NET_RAW it can get around "
	resolved, _ := Resolve(rev)
	if inside == 0 || resolved.Observe || !LimitsAnything(resolved) && resolved.Group.Name == "" {
		return nil
	} else if inside > len(rev.Outside) {
		return []string{"an interface has no host-side veth to guard it at, so " + escape + "this limit"}
	}
	var notes []string
	if resolved.Shared.IsOn() && slices.ContainsFunc(resolved.Rules, isExemptUnseen) {
		notes = append(notes, "the guard outside cannot see a mark or a cgroup, so it holds traffic exempted by one to the rate")
	}
	if resolved.Group != guardLimit(resolved).Group {
		notes = append(notes, "the guard outside cannot see a mark or a cgroup, so beside a rule that exempts by one, "+escape+"its group")
	}
	if !resolved.Subscribers.IsZero() {
		notes = append(notes, "the guard outside holds no plan, so "+escape+"the subscribers' plans and the flow rates")
	}
	if i := slices.IndexFunc(resolved.Rules, isUnseen); i >= 0 && countLimits(guardLimit(resolved)) < countLimits(resolved) {
		notes = append(notes, "the guard outside cannot match rule "+resolved.Rules[i].Name+", so "+escape+
			"that rule, later ones, the rules' quotas, and what such a rule lifts")
	}
	return notes
}

func (*guard) Dropped(pins string, rev *record.Revision, _ *Findings) maps.Count {
	set, err := openMaps(pins, rev.Part(record.GuardPart))
	if err != nil {
		return maps.Count{} // Examine reports a guard that cannot be read
	}
	defer set.Close()
	total, _ := set.Total()
	return total.Dropped
}
