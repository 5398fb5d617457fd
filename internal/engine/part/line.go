package part

import (
	"cmp"
	"fmt"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// lineRate chooses the rate in force of a limit that follows the line. It has nothing in the kernel,
// and comes first, as the other parts are planned for that rate.
type lineRate struct{ idle }

func (lineRate) Plan(c *Change) (err error) {
	bounds, was := c.Next.Limit.Shared.Rate, cmp.Or(c.Previous, &record.Revision{})
	if !bounds.Follows() {
		return nil
	}
	if c.Target.Kind == policy.Container || c.Target.Kind == policy.Pod {
		return &policy.InvalidError{Key: "rate", Err: fmt.Errorf("%s follows a line, and a %s has none of its own: set it on the host's interface", bounds, c.Target.Kind)}
	}
	line := was.Line
	if store := c.Locator.Store; line.Folder == "" || store.DataDir != "" {
		line.Folder, err = record.LinesFolder(store.Usage().Dir())
	}
	if line.Rate = cmp.Or(c.Next.LineRate, line.Rate); line.Rate == 0 {
		line.Rate = line.Learnt(c.Header)
	}
	if fixed := was.Limit.Shared.Rate; line.Rate == 0 && !fixed.Packets {
		line.Rate = fixed.PerSecond
	}
	line.Rate = bounds.Bound(line.Rate)
	line.Scale = policy.NextScale(line.Scale, line.Rate)
	c.Next.Line = line
	return err
}

func (lineRate) Examine(*Limit, *record.Revision, *Findings) error { return nil }
