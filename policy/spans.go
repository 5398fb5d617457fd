package policy

import (
	"cmp"
	"net/netip"
	"slices"
)

// A point is an address, a port or another number in a header.
type point[T any] interface {
	comparable
	Compare(T) int
	Next() T
}

type number int

func (n number) Compare(other number) int { return cmp.Compare(n, other) }
func (n number) Next() number             { return n + 1 }

// A span is the points from first to last, both included.
type span[T point[T]] struct{ first, last T }

func numberSpan[T ~uint8](n T) span[number] { return span[number]{number(n), number(n)} }

func portSpan(r PortRange) span[number] { return span[number]{number(r.First), number(r.Last)} }

func prefixSpan(prefix netip.Prefix) span[netip.Addr] {
	first := prefix.Masked().Addr()
	raw := first.AsSlice()
	for i := range raw {
		raw[i] |= 0xff >> max(prefix.Bits()-8*i, 0)
	}
	last, _ := netip.AddrFromSlice(raw)
	return span[netip.Addr]{first, last}
}

// sweep returns the axis of a field that takes the values in whole. A rule with no items accepts
// them all, and an item that lies outside, as an address of the other family does, accepts none.
func sweep[Item any, T point[T]](rules []Rule, whole span[T], items func(*Rule) []Item, spanOf func(Item) span[T]) axis {
	type edge struct {
		at         T
		rule, step int
	}
	edges := []edge{{at: whole.first}}
	for i := range rules {
		if len(items(&rules[i])) == 0 {
			edges = append(edges, edge{whole.first, i, 1})
		}
		for _, item := range items(&rules[i]) {
			s := spanOf(item)
			if s.first.Compare(whole.first) < 0 || s.last.Compare(whole.last) > 0 {
				continue
			}
			if edges = append(edges, edge{s.first, i, 1}); s.last != whole.last {
				edges = append(edges, edge{s.last.Next(), i, -1})
			}
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return a.at.Compare(b.at) })

	var sets []ruleSet
	var accepting ruleSet
	open := make([]int, len(rules))
	for i, e := range edges {
		open[e.rule] += e.step
		accepting.put(e.rule, open[e.rule] > 0)
		if i+1 == len(edges) || edges[i+1].at != e.at {
			sets = append(sets, accepting)
		}
	}
	return axisOf(sets...)
}
