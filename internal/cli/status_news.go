package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// printNews leads a status with what holds traffic back now.
func (a *app) printNews(limits []loader.Status, measured map[string]paces, sites map[string][]loader.Site) {
	var usages []loader.Usage
	var full, scheduled []string
	now := a.localTime()
	for _, limit := range limits {
		usages = append(usages, limit.Usage...)
		full = append(full, fullLevels(limit, measured[limit.ID], sites[limit.ID])...)
		for _, name := range scheduledNow(limit, now) {
			if !slices.Contains(scheduled, name) {
				scheduled = append(scheduled, name)
			}
		}
	}
	for _, usage := range loader.DistinctUsage(usages) {
		if usage.IsExhausted() && usage.Quota.Holds() && !usage.IsObserved {
			a.printHeadline(display.Red, "Quota used up", fmt.Sprintf("%s is %s; it resets %s", strings.Replace(usage.Name(), " both", "", 1), usage.Quota.Beyond(), quotas.ResetsIn(usage, now)))
		}
	}
	if scheduled != nil {
		a.printHeadline(display.Cyan, "On schedule", listSome(scheduled))
	}
	if full != nil {
		a.printHeadline(display.Yellow, "Full", listSome(full))
	}
}

func (a *app) printHeadline(style display.Style, title, text string) {
	writeWrapped(a.stdout, display.ColorFor(a.stdout).Paint(style, title+":")+" "+display.Clean(text)+".", 2)
}

// fullLevels names the target, the rules and the sites that run at their rate.
func fullLevels(limit loader.Status, now paces, sites []loader.Site) (names []string) {
	if limit.State == loader.Broken || limit.Resolved.Observe {
		return nil
	}
	name, resolved := limitName(limit.Target, limit.Direction), limit.ResolvedNow()
	if isFull(now[""], resolved.Shared.Rate) {
		names = append(names, name)
	}
	for _, rule := range resolved.Rules {
		if isFull(now[rule.Name], rule.Shared.Rate) {
			names = append(names, name+" rule "+rule.Name)
		}
	}
	for _, site := range sites {
		if site.IsFull {
			names = append(names, name+" site "+site.Name)
		}
	}
	return names
}

func isFull(pace flows.Pace, rate policy.Rate) bool {
	return !rate.IsZero() && 10*pace.In(rate).PerSecond >= 9*rate.PerSecond
}

func listSome(names []string) string {
	if more := len(names) - longestList; more > 0 {
		return fmt.Sprintf("%s and %s more", strings.Join(names[:longestList], ", "), display.Number(uint64(more)))
	}
	return strings.Join(names, ", ")
}

// notesOf returns the sentences that go below a limit.
func notesOf(limit loader.Status) (notes []string) {
	if limit.State != loader.Broken {
		notes = whyPoliced(resolvedOf(limit))
	}
	notes = append(notes, limit.Notes...)
	if limit.Outdated {
		notes = append(notes, "it runs the program of another build of nettb; `nettb upgrade` replaces that")
	}
	return notes
}

// sharedNotes are the notes that several limits have. Each is said once, at the end.
type sharedNotes struct {
	order  []string
	limits map[string][]string
	total  int
}

func sharedNotesOf(limits []loader.Status) sharedNotes {
	shared := sharedNotes{limits: map[string][]string{}, total: len(limits)}
	for _, limit := range limits {
		for _, note := range notesOf(limit) {
			if shared.limits[note] = append(shared.limits[note], limitName(limit.Target, limit.Direction)); len(shared.limits[note]) == 2 {
				shared.order = append(shared.order, note)
			}
		}
	}
	return shared
}

func (a *app) printOwnNotes(limit loader.Status, shared sharedNotes) {
	for _, note := range notesOf(limit) {
		if !slices.Contains(shared.order, note) {
			a.printf("  Note: %s.", note)
		}
	}
}

func (a *app) printSharedNotes(shared sharedNotes) {
	for _, note := range shared.order {
		names := "each limit"
		if len(shared.limits[note]) < shared.total {
			names = listSome(shared.limits[note])
		}
		a.printf("Note on %s: %s.", names, note)
	}
}
