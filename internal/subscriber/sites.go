package subscriber

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The most that one file of sites may hold.
const (
	MaxSites      = 10_000
	maxSitesBytes = 16 << 20
	longestSite   = 200
)

// A Site is a part of the network whose subscribers share a rate. One with no rate only counts.
type Site struct {
	Name   string      `json:"name"`
	Parent string      `json:"parent,omitempty"`
	Down   policy.Rate `json:"down,omitzero"`
	Up     policy.Rate `json:"up,omitzero"`
}

// At returns the rate for the packets that have a subscriber's address on a side.
func (s Site) At(side policy.SubscriberSide) policy.Rate {
	if side == policy.SubscriberSrc {
		return s.Up
	}
	return s.Down
}

// ParentsOf returns the sites as the kernel has them for a side.
func ParentsOf(sites []Site, side policy.SubscriberSide) []maps.Parent {
	parents := make([]maps.Parent, len(sites))
	for i, site := range sites {
		parents[i] = maps.Parent{Name: site.Name, Above: site.Parent, Bucket: policy.Bucket{Rate: site.At(side)}}
	}
	return parents
}

// sitesReading is a file of sites, as far as it has been read.
type sitesReading struct {
	sites []Site
	lines map[string]int
	// unlimited are those of a network.json that lack a rate.
	unlimited []string
}

// ReadSites reads LibreQoS's network.json, or a CSV file. Each site comes after its parent. The error
// is a [*policy.InvalidError].
func ReadSites(path string) (sites []Site, warnings []string, err error) {
	r := sitesReading{lines: map[string]int{}}
	text, err := readText(path, maxSitesBytes)
	if start := bytes.TrimSpace(text); err == nil && (bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("["))) {
		err = r.parseJSON(text)
	} else if err == nil {
		err = r.parseCSV(text)
	}
	if err == nil {
		err = r.putParentsFirst()
	}
	if err != nil {
		return nil, nil, &policy.InvalidError{Key: "sites", Err: inFile(path, err)}
	}
	if r.unlimited != nil {
		warnings = []string{"these sites have no bandwidth in a direction, and are not limited there: " + someOf(r.unlimited)}
	}
	return r.sites, warnings, nil
}

func (r *sitesReading) add(site Site, line int) (err error) {
	switch first, isTaken := r.lines[site.Name]; {
	case site.Name == "":
		err = errors.New("a site has no name: give it one")
	case len(site.Name) > longestSite || !utf8.ValidString(site.Name) || strings.ContainsFunc(site.Name, unicode.IsControl):
		err = fmt.Errorf("%s is not a site's name: write up to %d bytes of UTF-8 text", policy.Quote(site.Name), longestSite)
	case isTaken:
		err = fmt.Errorf("site %s is on line %d too, and subscribers could mean either: rename one", policy.Quote(site.Name), first)
	case len(r.sites) == MaxSites:
		err = errors.New("there are more than 10,000 sites, which is the most: leave out those that are never full")
	default:
		r.sites, r.lines[site.Name] = append(r.sites, site), line
		return nil
	}
	return &lineError{line, err}
}

// putParentsFirst refuses an unknown parent, a cycle, and a level too many.
func (r *sitesReading) putParentsFirst() error {
	parents, levels := make(map[string]string, len(r.sites)), make(map[string]int, len(r.sites))
	for _, site := range r.sites {
		parents[site.Name] = site.Parent
		if _, isKnown := r.lines[site.Parent]; !isKnown && site.Parent != "" {
			return &lineError{r.lines[site.Name], fmt.Errorf("site %s has the parent %s, which is not in the file: add it, or mend the name",
				policy.Quote(site.Name), policy.Quote(site.Parent))}
		}
	}
	var tooDeep error
	for _, site := range r.sites {
		var path []string
		for name := site.Name; name != "" && len(path) <= 2*policy.MaxLevels; name = parents[name] {
			if path = append(path, policy.Quote(name)); name == site.Name && len(path) > 1 {
				return &lineError{r.lines[name], fmt.Errorf("the parents make a cycle, %s: empty the parent of one of them", strings.Join(path, " in "))}
			}
		}
		if levels[site.Name] = len(path); len(path) == policy.MaxLevels+1 || len(path) > policy.MaxLevels && tooDeep == nil {
			tooDeep = &lineError{r.lines[site.Name], fmt.Errorf("there are more than %d levels, %s: leave out one that is never full",
				policy.MaxLevels, strings.Join(path, " in "))}
		}
	}
	slices.SortStableFunc(r.sites, func(a, b Site) int { return cmp.Compare(levels[a.Name], levels[b.Name]) })
	return tooDeep
}
