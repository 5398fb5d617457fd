package part

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// tag notes where packets come into the host, so that a rule with `from` still knows them after
// bridging, routing and NAT. It is a tiny program on the ingress hook of each sender's interfaces,
// and a map that the limiter reads.
type tag struct {
	idle
	loaded *ebpf.Program // nil if the running one stays
}

const tagPart record.PartName = "tag"

// arrivals names the map's folder, and the role of the hooks. The role of a program that wrote its
// tags in tc_index was "tag", so an upgrade runs both until the limiter has switched.
const arrivals = "arrivals"

// openArrivals returns nil if the limit has no sender to watch.
func openArrivals(c *Change) (notes *maps.Arrivals, err error) {
	if c.Next.Part(tagPart) != nil {
		notes, err = maps.OpenArrivals(filepath.Join(c.Pins, arrivals))
	}
	return notes, err
}

// entrances finds the interfaces by which a rule's senders come into the limit's namespace. A
// sender that cannot be found does not fail the limit, as it may be only late: why says what is missing.
func entrances(l *Limit, rev *record.Revision, rule policy.Rule) (sides []target.Side, why string) {
	ns, err := l.Locator.Find(rev.Hooks[0].Namespace)
	if err != nil {
		return nil, err.Error()
	}
	for _, sender := range rule.From {
		found, err := l.Locator.Entrances(sender, ns)
		if sides = append(sides, found...); err != nil {
			why = cmp.Or(why, err.Error())
		}
	}
	return sides, why
}

func tagsOf(sides []target.Side) (tags []uint32) {
	for _, side := range sides {
		tags = append(tags, maps.TagOf(side.Attrs().Index))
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
			c.Warnings = append(c.Warnings, "rule "+rule.Name+": "+missingSender(why))
		}
		c.Next.Slots[i].Tags, all = tagsOf(sides), append(all, sides...)
	}
	slices.SortFunc(all, func(a, b target.Side) int { return cmp.Compare(a.Address().Key(), b.Address().Key()) })
	all = slices.CompactFunc(all, func(a, b target.Side) bool { return a.Address() == b.Address() })
	hooks, err := target.ChooseHooks(all, c.Previous.Attached())
	for i := range hooks {
		hooks[i].Role = arrivals
	}
	if len(hooks) > 0 {
		c.Next.Parts[tagPart] = &record.Part{Hooks: hooks}
	}
	return err
}

func missingSender(why string) string { return why + "; `nettb serve` takes it up when it appears" }

func (t *tag) Build(c *Change) error {
	notes, err := openArrivals(c)
	if notes == nil {
		return err
	}
	defer notes.Close()
	next, old, variant := c.Next.Part(tagPart), c.Previous.Part(tagPart), strconv.Itoa(int(notes.ID))
	if old != nil && c.MayKeep && hook.Same(old.Hooks, next.Hooks) && old.Program.Variant == variant {
		next.Program = old.Program
		return nil
	}
	if t.loaded, err = notes.LoadTagger(); err != nil {
		return err
	}
	if next.Program, err = describe(t.loaded); err != nil {
		return err
	}
	next.Program.Folder, next.Program.Variant = arrivals, variant
	return nil
}

// Prepare attaches the program ahead of the switch, as a note that no rule reads does no harm.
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
			index := side.Attrs().Index
			if part.Program != nil && part.Program.Folder != arrivals {
				index %= 1<<15 - 1 // as tc_index held it
			}
			return !slices.Contains(rev.Slots[i].Tags, maps.TagOf(index))
		}
		if at := slices.IndexFunc(sides, isNew); at >= 0 {
			found.failRule(i, RuleFinding{Reason: fmt.Sprintf(
				"its sender has the new interface %s, which it does not match%s", sides[at].Attrs().Name, RepairAdvice)})
		} else if len(sides) == 0 {
			found.failRule(i, RuleFinding{Reason: missingSender(why), IsPending: true})
		}
	}
	_, err := l.examineHooks("the program that tags its senders", part, found)
	return err
}
