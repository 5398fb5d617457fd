package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// results are the finished trials of one row.
type results []*trial

var errNotMeasured = errors.New("not measured")

// samples has one of an entry's samples for each round.
func (r results) samples(name string) (samples []sample) {
	for _, t := range r {
		if t.entry.name == name {
			check(t.err)
			samples = append(samples, t.sample)
		}
	}
	if samples == nil {
		check(errNotMeasured)
	}
	return samples
}

// of is the median of each of an entry's figures.
func (r results) of(name string) sample {
	samples := r.samples(name)
	medians := make(sample, len(samples[0]))
	for i := range medians {
		var values []float64
		for _, s := range samples {
			values = append(values, s[i])
		}
		medians[i] = median(values)
	}
	return medians
}

// own is the first entry's median sample.
func (r results) own() sample { return r.of(r[0].entry.name) }

// ratio is the median over the rounds of the first entry's first figure divided by another entry's.
func (r results) ratio(name string) float64 {
	var ratios []float64
	others := r.samples(name)
	for round, s := range r.samples(r[0].entry.name) {
		ratios = append(ratios, s[0]/others[round][0])
	}
	return median(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// within is the target that the given figures, which are shares of a rate, are near 1.
func within(percent float64, figures ...int) target {
	return target{fmt.Sprintf("within %g%%", percent), func(r results) bool {
		return !slices.ContainsFunc(figures, func(i int) bool { return !(math.Abs(r.own()[i]-1) <= percent/100) })
	}}
}

// atLeast and atMost are targets for the ratio to another entry.
func atLeast(factor float64, name string) target {
	return target{fmt.Sprintf("at least %g x %s", factor, name), func(r results) bool { return r.ratio(name) >= factor }}
}

func atMost(factor float64, name string) target {
	return target{fmt.Sprintf("at most %g x %s", factor, name), func(r results) bool { return r.ratio(name) <= factor }}
}

// ratios is a row's summary: the first entry against each of the others.
func ratios(r results) string {
	var parts []string
	for _, t := range r[1:] {
		if t.entry.name == r[0].entry.name {
			break
		}
		_ = attempt(func() { parts = append(parts, fmt.Sprintf("%.2f x %s", r.ratio(t.entry.name), t.entry.name)) })
	}
	return strings.Join(parts, ", ")
}

// print writes the row's line, and returns 1 if a measurement failed.
func (r *row) print(outcomes results) (failed int) {
	describe := func(text func() string) (cell string) {
		err := attempt(func() { cell = text() })
		if err != nil {
			failed = 1
			return "ERROR " + strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "|", "/")), " ")
		}
		return cell
	}
	own := describe(func() string { return r.show(outcomes.own()) })
	if r.summary != nil && failed == 0 {
		own = strings.TrimSuffix(own+": "+describe(func() string { return r.summary(outcomes) }), ": ")
	}
	var beside, targets []string
	for _, e := range r.entries[1:] {
		if *withPeers || !e.peer {
			beside = append(beside, e.name+": "+describe(func() string { return r.show(outcomes.of(e.name)) }))
		}
	}
	for _, t := range r.targets {
		targets = append(targets, t.text)
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", r.name, own, strings.Join(beside, "; "), strings.Join(targets, "; "), r.verdict(outcomes))
	return failed
}

func (r *row) verdict(outcomes results) string {
	var missed, open []string
	for _, t := range r.targets {
		var met bool
		if attempt(func() { met = t.met(outcomes) }) != nil {
			open = append(open, t.text)
		} else if !met {
			missed = append(missed, t.text)
		}
	}
	switch {
	case len(missed) > 0:
		return "**missed**: " + strings.Join(missed, "; ")
	case len(open) > 0:
		return "not judged: " + strings.Join(open, "; ")
	case len(r.targets) == 0:
		return "reported"
	}
	return "met"
}
