package maps

import (
	"slices"
	"time"
)

// QuotaCount is what one quota has used. Its methods follow bpf/window.h, which turns the window only
// when a packet comes, and a test holds the two to the same results.
type QuotaCount struct {
	Name   string
	Window Window
	// Spent holds the bytes or packets of each step, oldest first. A fixed window has one step.
	Spent []uint64
	// Read is when the count was read, and Ends when its last step ends.
	Read, Ends time.Time
	// Left is the end of the calendar's window that was left last, and LeftUsed its use. The wall
	// clock may be wrong, and return there.
	Left     time.Time
	LeftUsed uint64
	// Lost, if set, is when the count began anew because the file could not be read.
	Lost time.Time
	// IsPartial is set while the count lacks what was saved before a reboot.
	IsPartial bool
	// Ever tells how much a count has missed while another took its place. A subscriber's has none.
	Ever Ever
}

// Ever is all that was spent on the quotas of one target or rule, in any window.
type Ever struct{ Egress, Ingress uint64 }

// NewQuotaCount returns a count that has used nothing. A window that is not the calendar's starts now.
func NewQuotaCount(name string, window Window, now time.Time, calendar Calendar) QuotaCount {
	count := QuotaCount{Name: name, Window: window, Spent: make([]uint64, window.Steps()), Read: now, Ends: now.Add(window.Step())}
	if window.Calendar != "" {
		count.Ends = calendar.next(window, now)
	}
	return count
}

// Used returns the use that has not come back.
func (c QuotaCount) Used() (used uint64) {
	for _, spent := range c.Spent {
		used += spent
	}
	return used
}

// At returns the count as a packet would find it at a time. Only the wall clock can tell how long
// a machine was off; if that is behind the count, a window with a Length takes no time to have passed.
func (c QuotaCount) At(now time.Time, calendar Calendar) QuotaCount {
	turns := 0
	if c.Window.Calendar == "" && now.Before(c.Read) {
		c.Ends = now.Add(c.Ends.Sub(c.Read))
	}
	c.Read = now
	switch step := c.Window.Step(); {
	case c.Window.Calendar != "":
		c.turnCalendar(now, calendar)
	case !now.Before(c.Ends):
		late := now.Sub(c.Ends)
		c.Ends, turns = now.Add(step-late%step), int(min(late/step+1, WindowSteps))
	}
	if turns = min(turns, len(c.Spent)); turns > 0 {
		c.Spent = slices.Concat(c.Spent[turns:], make([]uint64, turns))
		if !c.Window.IsSliding || now.Sub(c.Lost) > c.Window.Length {
			c.Lost = time.Time{}
		}
	}
	return c
}

// turnCalendar moves to the window that holds now, as window_turn_calendar does.
func (c *QuotaCount) turnCalendar(now time.Time, calendar Calendar) {
	hasEnded, hasGoneBack := !now.Before(c.Ends), c.Ends.Sub(now) > c.Window.Step()
	if !hasEnded && !hasGoneBack {
		return
	}
	ends, used := calendar.next(c.Window, now), c.Used()
	left, leaves, startsWith := c.Ends, used, uint64(0)
	switch returns := ends.Equal(c.Left); {
	case hasGoneBack && returns:
		startsWith = used + c.LeftUsed
	case hasGoneBack:
		// A second boot with no date must not forget the window that the first has left.
		if startsWith = used; !c.Left.IsZero() && !calendar.Covers(c.Ends) {
			left = c.Left
		}
	case returns:
		if startsWith = min(c.LeftUsed, used); ends.Sub(c.Ends) > c.Window.Step() {
			startsWith = used
		}
		leaves = used - startsWith
	default:
		c.Lost = time.Time{}
	}
	c.Ends, c.Left, c.LeftUsed, c.Spent = ends, left, leaves, []uint64{startsWith}
}

// In returns the count in another window, with what it has used. A sliding window takes that as
// spent just now.
func (c QuotaCount) In(window Window, now time.Time, calendar Calendar) QuotaCount {
	if c = c.At(now, calendar); c.Window == window {
		return c
	}
	moved := NewQuotaCount(c.Name, window, now, calendar).Reading(c.Used())
	moved.Lost, moved.IsPartial, moved.Ever = c.Lost, c.IsPartial, c.Ever
	return moved
}

// Reading returns the count with a reading in place of its own count.
func (c QuotaCount) Reading(used uint64) QuotaCount {
	c.Spent, c.Lost, c.IsPartial = make([]uint64, len(c.Spent)), time.Time{}, false
	c.Spent[len(c.Spent)-1] = used
	return c
}

// Plus returns the count with more spent just now.
func (c QuotaCount) Plus(spent uint64) QuotaCount {
	c.Spent = slices.Clone(c.Spent)
	c.Spent[len(c.Spent)-1] += spent
	return c
}

// Resets returns when a fixed window ends. For a sliding one it is when use next comes back, or if
// the amount is used up, when enough has for traffic to pass again.
func (c QuotaCount) Resets(amount uint64) time.Time {
	used, resets := c.Used(), c.Ends
	if !c.Window.IsSliding || used == 0 {
		return resets
	}
	for _, spent := range c.Spent {
		if used -= spent; spent > 0 && used < amount {
			break
		}
		resets = resets.Add(c.Window.Step())
	}
	return resets
}
