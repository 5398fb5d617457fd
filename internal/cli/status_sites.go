package cli

import (
	"cmp"
	"slices"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// What the commands say of sites and groups.

// mostSitesShown bounds the tree that status draws.
const mostSitesShown = 16

// sitesPrefix goes before a site's name among paces. No rule's name has a colon.
const sitesPrefix = "site:"

type siteJSON struct {
	Name string `json:"name"`
	siteFactsJSON
}

type siteFactsJSON struct {
	Parent string `json:"parent,omitzero"`
	Rate   uint64 `json:"rate_bits_per_second,omitzero"`
	IsFull bool   `json:"full"`
	maps.Counters
}

type parentsJSON struct {
	SitesFile  string          `json:"sites_file,omitzero"`
	Sites      []siteJSON      `json:"sites,omitzero"`
	Group      string          `json:"group,omitzero"`
	Mode       policy.Mode     `json:"group_mode,omitzero"`
	ModeReason string          `json:"group_mode_reason,omitzero"`
	Members    []policy.Target `json:"members,omitzero"`
}

// siteReader gives the sites that several limits share to the first of them only.
type siteReader struct {
	loader *loader.Loader
	isRead map[maps.Tree]bool
}

func newSiteReader(l *loader.Loader) siteReader { return siteReader{l, map[maps.Tree]bool{}} }

func (r siteReader) of(limit loader.Status) []loader.Site {
	if r.isRead[limit.SiteTree()] {
		return nil
	}
	r.isRead[limit.SiteTree()] = true
	sites, _ := r.loader.Sites(limit) // the limit is then broken, and says why
	return sites
}

func encodeSites(sites []loader.Site) (encoded []siteJSON) {
	for _, site := range sites {
		encoded = append(encoded, siteJSON{site.Name, siteFactsJSON{site.Above, site.Bucket.Rate.PerSecond, site.IsFull, site.Counters}})
	}
	return encoded
}

func encodeParents(limit loader.Status, sites []loader.Site) parentsJSON {
	group := resolvedOf(limit).Group
	return parentsJSON{limit.Limit.Subscribers.Sites, encodeSites(sites), group.Name, group.Mode, group.Reason, limit.Members}
}

// printSites draws the tree, or of a large one the sites that are full and then the highest.
func (a *app) printSites(limit loader.Status, sites []loader.Site, now paces) error {
	shown := sitesToShow(sites)
	if len(shown) == 0 {
		return nil
	}
	table := display.Table{KeepsLines: true, Columns: []display.Column{{}, {Title: "SITE"}, {Title: "RATE"}, {Title: "NOW", Right: true}, {Optional: true}}}
	branches, _ := display.Branches(flows.SiteDepths(shown))
	for i, site := range shown {
		rate, state := "-", ""
		if !site.Bucket.Rate.IsZero() {
			rate = site.Bucket.Rate.String()
		}
		if site.IsFull {
			state = "full"
		}
		table.Add("", branches[i]+site.Name, rate, flows.Rate(now[sitesPrefix+site.Name].In(policy.Rate{})), state)
	}
	err := table.Write(a.stdout)
	if len(shown) < len(sites) {
		a.printf("  It has %s, from %s; --json lists them all.", display.Plural(len(sites), "site"), limit.Limit.Subscribers.Sites)
	}
	return err
}

// sitesToShow keeps the order of the sites, and the parents of each that it keeps.
func sitesToShow(sites []loader.Site) []loader.Site {
	depths, order, parents := flows.SiteDepths(sites), make([]int, len(sites)), make(map[string]string, len(sites))
	for i := range sites {
		if order[i], parents[sites[i].Name] = i, sites[i].Above; !sites[i].IsFull {
			depths[i] += policy.MaxLevels
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(depths[a], depths[b]) })
	isKept := map[string]bool{}
	for _, i := range order {
		if len(isKept) >= mostSitesShown {
			break
		}
		for name := sites[i].Name; name != ""; name = parents[name] {
			isKept[name] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(sites), func(site loader.Site) bool { return !isKept[site.Name] })
}

// printMembers draws a group's members, with the paces of those that are listed too.
func (a *app) printMembers(group loader.Status, limits []loader.Status, measured map[string]paces) error {
	if len(group.Members) == 0 {
		return nil
	}
	table := display.Table{KeepsLines: true, Columns: []display.Column{{}, {Title: "MEMBER"}, {Title: "NOW", Right: true, Optional: true}}}
	now := map[policy.Target]string{}
	for _, limit := range limits {
		if pace, isKnown := measured[limit.ID]; isKnown && limit.Direction == group.Direction {
			now[limit.Target] = flows.Rate(pace[""].In(group.Resolved.Shared.Rate))
		}
	}
	shown := group.Members[:min(len(group.Members), mostSitesShown)]
	branches, _ := display.Branches(slices.Repeat([]int{1}, len(shown)))
	for i, member := range shown {
		table.Add("", branches[i]+member.String(), now[member])
	}
	err := table.Write(a.stdout)
	if len(shown) < len(group.Members) {
		a.printf("  It has %s; --json lists them all.", display.Plural(len(group.Members), "member"))
	}
	return err
}
