package part

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// limiter is the program that runs the limit's buckets and counts its traffic. Every limit has one.
type limiter struct{ program }

func (*limiter) Plan(c *Change) (err error) {
	isOutside := slices.ContainsFunc(c.Next.Hooks, func(at hook.Hook) bool { return at.Side != c.Direction })
	for i, rule := range c.Next.Limit.Rules {
		if c.Next.Limit.IsUnreached(i) {
			c.Warnings = append(c.Warnings, "rule "+rule.Name+": "+unreached(rule))
		}
		if rule.Cgroup == "" {
			continue
		}
		if isOutside {
			return &policy.InvalidError{Rule: rule.Name, Key: "cgroup", Err: errOutside}
		}
		if c.Next.Slots[i].CgroupID, err = cgroup.ID(rule.Cgroup); err != nil {
			return err
		}
		if c.Next.Slots[i].CgroupID == 0 {
			c.Warnings = append(c.Warnings, "rule "+rule.Name+": "+missingCgroup(rule))
		}
	}
	if len(c.Next.Hooks) == 0 {
		return nil
	}
	if err := planLocal(c, isOutside); err != nil {
		return err
	}
	c.Next.Parts[record.ProgramPart] = &record.Part{Hooks: c.Next.Hooks}
	return fitTables(c)
}

func (p *limiter) Build(c *Change) error {
	config, err := Config(c.Next)
	if err != nil {
		return err
	}
	config.IsBridged = len(c.At.Sides) == 1 && c.At.Sides[0].IsBridged()
	if c.Next.Clock != "" {
		config.Clock = LocalClock(c.Locator.Store, c.Next.ClockDir)
	}
	closeCgroups, err := openCgroups(config)
	defer closeCgroups()
	if err != nil {
		return err
	}
	closeQuotas, err := openQuotaTable(c, &config)
	defer closeQuotas()
	if err != nil {
		return err
	}
	closeSubscribers, err := openSubscribers(c, &config)
	defer closeSubscribers()
	if err != nil {
		return err
	}
	closeParents, err := openParents(c, &config)
	defer closeParents()
	if c.Next.Parents.Table = config.Parents.TableID; err != nil || c.Next.IsGroup {
		return err // a group has the tables, and no program
	}
	if config.Arrivals, err = openArrivals(c); err != nil {
		return err
	}
	defer config.Arrivals.Close()
	return p.build(c, record.ProgramPart, config)
}

// openCgroups adds the cgroups' folders to config. Close them with the function that it returns.
func openCgroups(config maps.Config) (closeAll func(), err error) {
	for i, rule := range config.Resolved.Rules {
		if rule.Match.Cgroup != "" {
			folder, _, openErr := cgroup.Open(rule.Match.Cgroup)
			config.Rules[i].Cgroup, err = folder, errors.Join(err, openErr)
		}
	}
	return func() {
		for _, rule := range config.Rules {
			if rule.Cgroup != nil {
				_ = rule.Cgroup.Close()
			}
		}
	}, err
}

func (*limiter) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	for i, rule := range rev.Limit.Rules {
		if rev.Limit.IsUnreached(i) {
			found.failRule(i, RuleFinding{Reason: unreached(rule), IsPending: true})
		}
		if rule.Cgroup == "" {
			continue
		}
		switch id, err := cgroup.ID(rule.Cgroup); {
		case err != nil:
			found.failRule(i, RuleFinding{Reason: err.Error()})
		case id == 0:
			found.failRule(i, RuleFinding{Reason: missingCgroup(rule), IsPending: true})
		case id != rev.Slots[i].CgroupID:
			found.failRule(i, RuleFinding{Reason: fmt.Sprintf("cgroup %s is newer than the rule, which does not match it%s", rule.Cgroup, RepairAdvice)})
		}
	}
	examineLocal(l, rev, found)
	return examineProgram(l, "its program", rev.Part(record.ProgramPart), found)
}

func unreached(rule policy.Rule) string {
	return "it has no matcher, so it holds nothing until you give it one, or give another rule the parent " + rule.Name
}

func missingCgroup(rule policy.Rule) string {
	return fmt.Sprintf("cgroup %s does not exist yet; `nettb serve` takes it up when it does", rule.Cgroup)
}

func (*limiter) Notes(_ *Limit, rev *record.Revision) (notes []string) {
	if rev.FittedFlows != 0 {
		notes = append(notes, fmt.Sprintf("there was not enough memory for max-flows %d, so the table holds %d flows", rev.Limit.MaxFlows, rev.FittedFlows))
	}
	for _, rule := range rev.Limit.Rules {
		if !rule.Mark.IsZero() && isAtIngress(rev) {
			notes = append(notes, "rule "+rule.Name+": arriving packets have not met the firewall yet, so they lack its marks")
		}
	}
	return notes
}

// OpenMaps opens the maps that hold a limit's counters and flows. It fails with os.ErrNotExist if
// the revision has none.
func OpenMaps(pins string, rev *record.Revision) (*maps.Set, error) {
	return openMaps(pins, rev.Part(record.ProgramPart))
}
