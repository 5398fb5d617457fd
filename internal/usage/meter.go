package usage

import (
	"slices"
	"time"
)

// Meter is what one quota has used. Its methods follow bpf/window.h, which turns the window only
// when a packet comes, and a test holds the two to the same results.
type Meter struct {
	Name   string
	Window Window
	// Spent holds the bytes or packets of each step, oldest first. A fixed window has one step.
	Spent []uint64
	// Read is when the meter was read, and Ends when its last step ends.
	Read, Ends time.Time
	// Left is the end of the window that was left as the wall clock went back, if it did.
	Left time.Time
	// Lost, if set, is when the count began anew because the file could not be read.
	Lost time.Time
}

// NewMeter returns a meter that has used nothing. A window that is not the calendar's starts now.
func NewMeter(name string, window Window, now time.Time, calendar Calendar) Meter {
	meter := Meter{Name: name, Window: window, Spent: make([]uint64, window.steps()), Read: now, Ends: now.Add(window.Step())}
	if window.Calendar != "" {
		meter.Ends = calendar.next(window, now)
	}
	return meter
}

// Used returns the use that has not come back.
func (m Meter) Used() (used uint64) {
	for _, spent := range m.Spent {
		used += spent
	}
	return used
}

// At returns the meter as a packet would find it at a time. Only the wall clock can tell how long
// a machine was off; if that is behind the meter, a window with a Length takes no time to have passed.
func (m Meter) At(now time.Time, calendar Calendar) Meter {
	turns := 0
	if m.Window.Calendar == "" && now.Before(m.Read) {
		m.Ends = now.Add(m.Ends.Sub(m.Read))
	}
	m.Read = now
	switch step := m.Window.Step(); {
	case m.Window.Calendar != "":
		if m.turnCalendar(now, calendar) {
			turns = 1
		}
	case !now.Before(m.Ends):
		late := now.Sub(m.Ends)
		m.Ends, turns = now.Add(step-late%step), int(min(late/step+1, Steps))
	}
	if turns = min(turns, len(m.Spent)); turns > 0 {
		m.Spent = slices.Concat(m.Spent[turns:], make([]uint64, turns))
		if !m.Window.IsSliding || now.Sub(m.Lost) > m.Window.Length {
			m.Lost = time.Time{}
		}
	}
	return m
}

// turnCalendar moves to the window that holds now, and reports whether its use starts from nothing.
// A clock that goes back frees nothing, and nor does its return to the window that it left.
func (m *Meter) turnCalendar(now time.Time, calendar Calendar) bool {
	hasEnded, hasGoneBack := !now.Before(m.Ends), m.Ends.Sub(now) > m.Window.Step()
	if !hasEnded && !hasGoneBack {
		return false
	}
	// A second boot with no date must not forget the window that the first has left.
	if hasGoneBack && (m.Left.IsZero() || calendar.Covers(m.Ends)) {
		m.Left = m.Ends
	}
	m.Ends = calendar.next(m.Window, now)
	return hasEnded && !m.Ends.Equal(m.Left)
}

// In returns the meter in another window, with what it has used. A sliding window takes that as
// spent just now.
func (m Meter) In(window Window, now time.Time, calendar Calendar) Meter {
	if m = m.At(now, calendar); m.Window == window {
		return m
	}
	moved := NewMeter(m.Name, window, now, calendar).Reading(m.Used())
	moved.Lost = m.Lost
	return moved
}

// Reading returns the meter with a reading in place of its own count.
func (m Meter) Reading(used uint64) Meter {
	m.Spent, m.Lost = make([]uint64, len(m.Spent)), time.Time{}
	m.Spent[len(m.Spent)-1] = used
	return m
}

// Resets returns when a fixed window ends. For a sliding one it is when use next comes back, or if
// the amount is used up, when enough has for traffic to pass again.
func (m Meter) Resets(amount uint64) time.Time {
	used, resets := m.Used(), m.Ends
	if !m.Window.IsSliding || used == 0 {
		return resets
	}
	for _, spent := range m.Spent {
		if used -= spent; spent > 0 && used < amount {
			break
		}
		resets = resets.Add(m.Window.Step())
	}
	return resets
}
