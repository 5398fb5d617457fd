package part

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// What rules take from the machine: its users and its clock.

// Zone returns the time zone of schedules, given the ClockDir of a revision that has one.
func Zone(store record.Store, clockDir string) *time.Location {
	store.DataDir = cmp.Or(store.DataDir, clockDir)
	return store.Usage().Zone()
}

// LocalClock returns the clock that schedules should go by now.
func LocalClock(store record.Store, clockDir string) maps.LocalClock {
	return maps.NewLocalClock(Zone(store, clockDir), maps.ThisMoment().WallOffset)
}

// planLocal notes in the next revision what its rules' users and times stand for.
func planLocal(c *Change, isOutside bool) (err error) {
	if c.Next.Limit.HasSchedule() {
		store := c.Locator.Store
		store.DataDir = cmp.Or(store.DataDir, cmp.Or(c.Previous, c.Next).ClockDir)
		if c.Next.ClockDir, err = filepath.Abs(store.Usage().Dir()); err != nil {
			return err
		}
		c.Next.Clock = LocalClock(store, c.Next.ClockDir).ID()
	}
	for i, rule := range c.Next.Limit.Rules {
		if len(rule.User) > 0 && isOutside {
			err = errOutside
		} else {
			c.Next.Slots[i].Users, err = userIDs(rule.User, c.Next.Sandbox.ID != "")
		}
		if err != nil {
			return &policy.InvalidError{Rule: rule.Name, Key: "user", Err: err}
		}
	}
	return nil
}

var errOutside = errors.New("cannot match a download that is limited outside the container: match by dport or src")

func userIDs(users []policy.User, isInSandbox bool) (ids []uint32, err error) {
	for _, name := range users {
		id, isKnown := name.Number()
		if !isKnown && isInSandbox {
			return nil, fmt.Errorf("%s may be another user in the container than on this machine: write the number", name)
		}
		if !isKnown {
			id, isKnown = policy.User(lookUp(name)).Number()
		}
		if !isKnown {
			return nil, fmt.Errorf("%s is no user of this machine: see `getent passwd`, or write a number", name)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// lookUp returns a user's number, or nothing. A static program reads only /etc/passwd, so it asks `id` about a directory's users.
func lookUp(name policy.User) string {
	if found, err := user.Lookup(string(name)); err == nil {
		return found.Uid
	}
	number, _ := exec.Command("id", "-u", "--", string(name)).Output()
	return strings.TrimSpace(string(number))
}

// examineLocal finds the rules whose users or times no longer stand for the same.
func examineLocal(l *Limit, rev *record.Revision, found *Findings) {
	isClockOld := rev.Clock != "" && rev.Clock != LocalClock(l.Locator.Store, rev.ClockDir).ID()
	for i, rule := range rev.Limit.Rules {
		if isClockOld && len(rule.When) > 0 {
			found.failRule(i, RuleFinding{Reason: "the time zone or the kernel's count of leap seconds has changed since its times were set" + RepairAdvice})
		}
		// A user who is gone may still have processes, which go on matching.
		if ids, err := userIDs(rule.User, false); err == nil && !slices.Equal(ids, rev.Slots[i].Users) {
			found.failRule(i, RuleFinding{Reason: "one of its users has a new number" + RepairAdvice})
		}
	}
}
