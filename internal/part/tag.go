package part

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/record"
	"github.com/nettb/nettb/internal/target"
	"github.com/nettb/nettb/policy"
)

// tag marks packets where they come into the host, so that a rule with `from` still knows them
// after routing and NAT. It is a tiny program on the ingress hook of each source's interfaces.
type tag struct {
	idle
	loaded *ebpf.Program // nil if the running one stays
}

const tagPart record.PartName = "tag"

// entrances finds the interfaces by which a rule's sources come into the limit's namespace. A
// source that cannot be found does not fail the limit, as it may be only late: why says what is missing.
func entrances(l *Limit, rev *record.Revision, rule policy.Rule) (sides []target.Side, why string) {
	ns, err := l.Locator.Find(rev.Hooks[0].Namespace)
	if err != nil {
		return nil, err.Error()
	}
	for _, source := range rule.From {
		found, err := l.Locator.Entrances(source, ns)
		if sides = append(sides, found...); err != nil {
			why = cmp.Or(why, err.Error())
		}
	}
	return sides, why
}

func tagsOf(sides []target.Side) (tags []uint16) {
	for _, side := range sides {
		tags = append(tags, datapath.TagOf(side.Attrs().Index))
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

func (*tag) Plan(c *Change) error {
	var all []target.Side
	for i, rule := range c.Next.Limit.Rules {
		if len(rule.From) == 0 || c.Next.IsPending() {
			continue
		}
		sides, why := entrances(c.Limit, c.Next, rule)
		if why != "" {
			c.Warnings = append(c.Warnings, "rule "+rule.Name+": "+missingSource(why))
		}
		c.Next.Slots[i].Tags, all = tagsOf(sides), append(all, sides...)
	}
	slices.SortFunc(all, func(a, b target.Side) int { return cmp.Compare(a.Address().Key(), b.Address().Key()) })
	all = slices.CompactFunc(all, func(a, b target.Side) bool { return a.Address() == b.Address() })
	hooks, err := target.ChooseHooks(all, c.Previous.Attached())
	for i := range hooks {
		hooks[i].Role = string(tagPart)
	}
	if len(hooks) > 0 {
		c.Next.Parts[tagPart] = &record.Part{Hooks: hooks}
	}
	return err
}

func missingSource(why string) string { return why + "; `nettb serve` takes it up when it appears" }

func (t *tag) Build(c *Change) (err error) {
	next, old := c.Next.Part(tagPart), c.Previous.Part(tagPart)
	switch {
	case next == nil:
	case old != nil && c.MayKeep && hook.Same(old.Hooks, next.Hooks):
		next.Program = old.Program
	default:
		if t.loaded, err = datapath.LoadTagger(); err == nil {
			next.Program, err = describe(t.loaded)
		}
	}
	return err
}

// Prepare attaches the program ahead of the switch, as a tag that no rule reads does no harm.
func (t *tag) Prepare(c *Change) error {
	if t.loaded == nil {
		return nil
	}
	for _, at := range c.Next.Part(tagPart).Hooks {
		err := c.onDevice(at.Address, func(device *netdev.Device) error {
			if device == nil {
				return nil
			}
			return c.attachment(at).Attach(*device, t.loaded)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tag) Close() { _ = t.loaded.Close() }

func (*tag) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	part := cmp.Or(rev.Part(tagPart), &record.Part{})
	for i, rule := range rev.Limit.Rules {
		if len(rule.From) == 0 {
			continue
		}
		sides, why := entrances(l, rev, rule)
		isNew := func(side target.Side) bool {
			return !slices.Contains(rev.Slots[i].Tags, datapath.TagOf(side.Attrs().Index))
		}
		if at := slices.IndexFunc(sides, isNew); at >= 0 {
			found.failRule(i, RuleFinding{Reason: fmt.Sprintf(
				"its source has the new interface %s, which it does not match%s", sides[at].Attrs().Name, RepairAdvice)})
		} else if len(sides) == 0 {
			found.failRule(i, RuleFinding{Reason: missingSource(why), IsPending: true})
		}
	}
	_, err := l.examineHooks("the program that tags its sources", part, found)
	return err
}

// Notes warns in the rare case that two sources have the same tag.
func (*tag) Notes(_ *Limit, rev *record.Revision) (notes []string) {
	indexOf := map[uint16]int{}
	for _, at := range cmp.Or(rev.Part(tagPart), &record.Part{}).Hooks {
		if other, isTaken := indexOf[datapath.TagOf(at.Index)]; isTaken {
			notes = append(notes, fmt.Sprintf("from cannot tell the interfaces with index %d and %d apart; recreate one", other, at.Index))
		}
		indexOf[datapath.TagOf(at.Index)] = at.Index
	}
	return notes
}
