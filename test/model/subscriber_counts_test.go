package model

import (
	"fmt"
	"slices"

	"github.com/nettb/nettb/maps"
)

// subscriberCount names the count of a file's only subscriber.
func subscriberCount(file string) countName { return countName{name: file, direction: maps.Both} }

// followMoves lets a place that has got another file for good take the larger count along. If another
// target has had that file, it depends on the order of the changes, and so may be either.
func (w *world) followMoves() {
	most := count{}
	for file := range w.files {
		used := w.counts[subscriberCount(file)]
		most = count{max(most.least, used.least), max(most.most, used.most)}
	}
	for _, at := range everywhere {
		if file := w.now(at).limit().Subscribers.File; !slices.Contains(w.users[file], at.name) {
			w.users[file] = append(w.users[file], at.name)
		}
	}
	for _, at := range everywhere {
		file, last := w.now(at).limit().Subscribers.File, w.lastFile[at]
		if file == "" || w.trialEnds[at] > 0 {
			continue
		}
		if w.lastFile[at] = file; last == "" || last == file {
			continue
		}
		used := most
		if len(w.users[file]) > 1 {
			used.least = w.counts[subscriberCount(file)].least
		}
		w.counts[subscriberCount(file)] = used
	}
}

func (d dice) enterSubscriberUsage() action {
	at, used := place{pick(d, interfaces...), pick(d, directions...)}, pick[uint64](d, 0, 3e8, 5e9)
	args := []string{"usage", at.name, "--" + at.direction.String(), "--subscriber", "sam", "--set", fmt.Sprint(used, "B")}
	return action{
		text:   fmt.Sprintf("nettb %q", args),
		skips:  func(m *model) bool { return m.plans[m.now(at).limit().Subscribers.File].plan.quota == 0 },
		change: func(*model) error { return nil },
		play: func(w *world) error {
			w.counts[subscriberCount(w.now(at).Subscribers.File)] = count{used, used}
			return w.do(args...)
		},
	}
}
