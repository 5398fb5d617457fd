package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// What the other commands say of subscribers.

type subscribersJSON struct {
	File       string                `json:"subscribers,omitzero"`
	Side       policy.SubscriberSide `json:"subscriber_side,omitzero"`
	Count      *int                  `json:"subscriber_count,omitzero"`
	Edits      int                   `json:"subscriber_edits,omitzero"`
	Mode       policy.Mode           `json:"subscriber_mode,omitzero"`
	ModeReason string                `json:"subscriber_mode_reason,omitzero"`
}

func encodeSubscribers(limit loader.Status) subscribersJSON {
	planned := resolvedOf(limit).Subscribers
	if planned.IsZero() {
		return subscribersJSON{}
	}
	return subscribersJSON{planned.File, planned.SideAt(limit.Direction), &limit.Subscribers, limit.SubscriberEdits, planned.Mode, planned.Reason}
}

func (a *app) printSubscriberCount(limit loader.Status) {
	asked := limit.Limit.Subscribers
	if asked.IsZero() || limit.Attach == "" {
		return
	}
	side, edits := "destination, and applies down", ""
	if asked.SideAt(limit.Direction) == policy.SubscriberSrc {
		side = "source, and applies up"
	}
	if limit.SubscriberEdits > 0 {
		edits = " and " + display.Plural(limit.SubscriberEdits, "change") + " by hand"
	}
	a.printf("  It has %s, from %s%s. It finds them by %s.", display.Plural(limit.Subscribers, "subscriber"), asked.File, edits, side)
}

// checkSubscriberFiles reads each file that the entries name, and adds to the warnings of their changes.
func checkSubscriberFiles(file *config.File, changes []loader.Change) (err error) {
	read := map[string]*subscriber.File{}
	for i, entry := range file.Entries {
		path := entry.Limit.Subscribers.File
		if path == "" {
			continue
		}
		if read[path] == nil {
			if read[path], err = subscriber.ReadFile(path); err != nil {
				return fmt.Errorf("%s:%d: %w", file.Name, entry.Line, err)
			}
			changes[i].Warnings = append(changes[i].Warnings, read[path].Warnings...)
		}
		var sites []subscriber.Site
		var warnings []string
		if path := entry.Limit.Subscribers.Sites; path != "" {
			if sites, warnings, err = subscriber.ReadSites(path); err != nil {
				return fmt.Errorf("%s:%d: %w", file.Name, entry.Line, err)
			}
		}
		minimums := subscriber.NewMinimums(entry.Limit.Subscribers.SideAt(entry.Direction), read[path].Subscribers...)
		changes[i].Warnings = slices.Concat(changes[i].Warnings, warnings, minimums.Warnings(entry.Limit, sites))
	}
	return nil
}

// rowsDifference says on one line what reading a file changes.
func rowsDifference(key string, changes loader.SubscriberChanges) difference {
	var parts []string
	for i, count := range []int{changes.Added, changes.Changed, changes.Removed} {
		if count > 0 {
			parts = append(parts, display.Number(uint64(count))+" "+[]string{"added", "changed", "removed"}[i])
		}
	}
	brief := strings.Join(parts, ", ")
	return difference{Key: key, After: brief, brief: brief}
}
