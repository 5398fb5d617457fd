package queue

import (
	"slices"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// HTB allows this many classes on the way from its root to a leaf, both included.
const htbLevels = 8

// layout turns a config into a tree of classes.
type layout struct {
	*htb
	maps.Config
	nesting   policy.Nesting
	divisions map[int]maps.Division
	// These have the target's first, and then each rule's.
	leaves, slowed []Leaves
	// spare is how much more the rules that go first may take.
	spare uint64
}

// place is where a rule's classes go.
type place struct {
	parent uint32
	// own is the rate that it need not borrow.
	own      allowance
	standing standing
	// room is how many bytes may wait for the rates above.
	room uint64
}

func layOutHTB(config maps.Config) *htb {
	target, rules := LeavesOf(config)
	l := layout{
		htb: &htb{target: target.Bucket}, Config: config, nesting: config.Resolved.Nesting(), divisions: maps.Divide(config.Resolved),
		leaves: append([]Leaves{target}, rules...), slowed: slowedLeavesOf(config), spare: rateOf(target.Bucket).bytesPerSecond / 2,
	}
	peak := peakOf(target.Bucket)
	if config.Resolved.IsSmooth {
		peak = allowance{uint64(catchUp * float64(rateOf(target.Bucket).bytesPerSecond)), timerSlack}
	}
	if config.Resolved.HasTree {
		l.fq, l.maySplit = new(sizeFQ(config)), maySplit(config)
	}
	l.lendsAll = l.sharesCanBorrowAll()
	l.add(target.Parent, netlink.HANDLE_ROOT, rateOf(target.Bucket), peak)
	at := place{parent: target.Parent, own: borrowsAll, standing: standing{2, quantumAt(target.Bucket)}}
	l.addSlowed(policy.Top, at, l.addLevel(policy.Top, at))
	l.flatten()
	return l.htb
}

// addLevel adds all that is below the class of the target or of a rule, which is the place's parent.
// It returns the standing of the level's own packets.
func (l *layout) addLevel(level int, at place) standing {
	leaves, ceiling := l.leaves[1+level], noCeiling
	if level != policy.Top {
		ceiling = peakOf(leaves.Bucket)
	}
	outerRoom := at.room
	at.own, at.room = borrowsAll, max(at.room, roomOf(leaves.Bucket))
	others, shares := at, l.placeShares(level, at)
	if own, hasOwn := shares[level]; hasOwn {
		others.parent, others.standing = othersID(l.SlotAt(level)), own.standing
		l.add(others.parent, own.parent, own.own, noCeiling)
	}
	leaves.Parent = others.parent
	l.addLeaves(leaves, ceiling, outerRoom, others.standing)
	for _, child := range l.nesting.Children(level) {
		if share, isShare := shares[child]; isShare {
			l.addRule(child, share)
			share.parent = at.parent
			l.addSlowed(child, share, share.standing)
		} else {
			l.addRule(child, others)
			l.addSlowed(child, others, others.standing)
		}
	}
	return others.standing
}

func (l *layout) addRule(index int, at place) {
	rule, leaves, ceiling := l.Resolved.Rules[index], l.leaves[1+index], noCeiling
	if leaves.Lanes == 0 {
		l.addLevel(index, at)
		return
	}
	own := ruleLeaves{leaves, l.SlotAt(index), leaves.Bucket.Rate}
	if rule.Shared.Waits() {
		ceiling = rateOf(rule.Shared)
	}
	if rule.Share.IsZero() && rule.Parent == "" {
		if !l.Resolved.IsDivided() {
			at.standing.quantum = quantumAt(leaves.Bucket)
		}
		// A rule loses the time that it spends waiting for its turn. So rules go first, as long as
		// together they cannot take more than half of the target's rate.
		if ceiling.bytesPerSecond <= l.spare {
			at.standing.prio, l.spare = at.standing.prio-1, l.spare-ceiling.bytesPerSecond
		}
	} else if !rule.Share.IsZero() {
		own.rate = l.outermost(index).Rate
	}
	l.rules = append(l.rules, own)
	l.add(leaves.Parent, at.parent, at.own, ceiling)
	at.parent = leaves.Parent
	l.addLevel(index, at)
}

func (l *layout) outermost(level int) policy.ResolvedBucket {
	return l.Resolved.BucketsAt(l.Resolved.Outermost(l.nesting, level)).Shared
}

// placeShares returns the places of the shares that divide a level, by their rule. It adds the class
// that lends the trickle to whichever of those below the first priority are busy.
func (l *layout) placeShares(level int, at place) map[int]place {
	division, whole := l.divisions[level], l.outermost(level)
	// What is sent at a share's own rate passes the peak by, so under a peak it has no burst.
	burst := min(rateOf(whole).burst, shareBurst)
	if !whole.Peak.IsZero() {
		burst = timerSlack
	}
	places, trickleID := map[int]place{}, othersID(l.SlotAt(level))+1
	if i := slices.IndexFunc(division, func(p maps.Portion) bool { return p.Trickle > 0 }); i >= 0 {
		rate := uint64(division[i].Trickle * float64(rateOf(whole).bytesPerSecond))
		l.add(trickleID, at.parent, allowance{max(rate, noRate), timerSlack}, noCeiling)
	}
	for _, portion := range division {
		own := at
		if own.own = (allowance{max(portion.Busy.PerSecond/8, noRate), burst}); portion.Trickle > 0 {
			own.parent = trickleID
		}
		if l.lendsAll { // but for its part of the trickle
			own.own.bytesPerSecond = max(uint64(portion.Guarantee*float64(rateOf(whole).bytesPerSecond)), noRate)
		}
		// HTB lends to leaves, whatever is between. So those of a branch divide its turn.
		own.standing.quantum = max(uint32(float64(at.standing.quantum)*portion.Weight), frameBytes)
		if l.Resolved.Outermost(l.nesting, level) == level {
			own.standing = standingOf(portion.Share, division, whole)
		}
		places[portion.Rule] = own
	}
	return places
}

// sharesCanBorrowAll reports whether there are three shares or more, each of one bulk leaf and with no
// guarantee. Those do better with no rate of their own: HTB ends a class's borrowed turn with each
// turn at its own rate, so two busy shares would not divide an idle one's rate by weight.
func (l *layout) sharesCanBorrowAll() bool {
	for buckets := range l.Resolved.AllBuckets() {
		if !buckets.ShareBy.IsZero() || !buckets.Share.MinRate.IsZero() {
			return false
		}
	}
	for i, rule := range l.Resolved.Rules {
		if rule.Parent != "" || rule.Share.IsZero() && l.leaves[1+i].Lanes > 0 {
			return false
		}
	}
	return len(l.divisions[policy.Top]) > 2
}

// standingOf leaves a prio free above each priority's, for its modest rules.
func standingOf(share policy.Share, among maps.Division, whole policy.ResolvedBucket) standing {
	lightest := share.Weight
	for _, other := range among {
		if other.Share.Priority == share.Priority {
			lightest = min(lightest, other.Share.Weight)
		}
	}
	return standing{2 * uint32(share.Priority), quantumAt(whole) * uint32(share.Weight) / uint32(lightest)}
}

// addSlowed puts a level's slowed classes beside its usual ones.
func (l *layout) addSlowed(level int, at place, standing standing) {
	leaves := l.slowed[1+level]
	if leaves.Lanes == 0 {
		return
	}
	ceiling := rateOf(leaves.Bucket)
	at.own.bytesPerSecond = min(at.own.bytesPerSecond, ceiling.bytesPerSecond)
	l.add(leaves.Parent, at.parent, at.own, ceiling)
	if !l.Resolved.HasShares() {
		standing.quantum = quantumAt(leaves.Bucket)
	}
	l.addLeaves(leaves, noCeiling, 0, standing)
}

// flatten takes classes out of a path that is too long for HTB. The root, six rates and a leaf just
// fit, so these are classes with no ceiling, and the program's signals then hold their shares.
func (t *htb) flatten() {
	byID := map[uint32]*class{}
	for i := range t.classes {
		byID[t.classes[i].Handle] = &t.classes[i]
	}
	isGone := map[uint32]bool{}
	for i := range t.classes {
		var path []*class
		for at := &t.classes[i]; at != nil; at = byID[at.Parent] {
			if !isGone[at.Handle] {
				path = append(path, at)
			}
		}
		excess := len(path) - htbLevels
		for _, inner := range path {
			if excess > 0 && inner.leafBytes == 0 && inner.Ceil == sendable(unlimited) && inner.Parent != netlink.HANDLE_ROOT && path[0].leafBytes != 0 {
				isGone[inner.Handle], excess = true, excess-1
			}
		}
	}
	for i := range t.classes {
		for own := &t.classes[i]; isGone[own.Parent]; {
			own.Parent = byID[own.Parent].Parent
		}
	}
	t.classes = slices.DeleteFunc(t.classes, func(c class) bool { return isGone[c.Handle] })
}
