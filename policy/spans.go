package policy

import (
	"cmp"
	"slices"
)

// A point is an address, a port or a protocol number.
type point[T any] interface {
	comparable
	Compare(T) int
	Next() T
}

type number int

func (n number) Compare(other number) int { return cmp.Compare(n, other) }
func (n number) Next() number             { return n + 1 }

type span[T point[T]] struct{ first, last T }

// spans are sorted, and neither overlap nor touch. No spans means no condition.
type spans[T point[T]] []span[T]

func spansOf[Item any, T point[T]](items []Item, bounds func(Item) (first, last T)) spans[T] {
	all := make([]span[T], len(items))
	for i, item := range items {
		all[i].first, all[i].last = bounds(item)
	}
	slices.SortFunc(all, func(a, b span[T]) int { return a.first.Compare(b.first) })
	var merged spans[T]
	for _, next := range all {
		end := len(merged) - 1
		if end < 0 || (next.first.Compare(merged[end].last) > 0 && next.first != merged[end].last.Next()) {
			merged = append(merged, next)
		} else if next.last.Compare(merged[end].last) > 0 {
			merged[end].last = next.last
		}
	}
	return merged
}

// mayCover is a quick test that covers implies: it compares only the two ends.
func (s spans[T]) mayCover(other spans[T]) bool {
	return len(s) == 0 || (len(other) > 0 &&
		s[0].first.Compare(other[0].first) <= 0 && s[len(s)-1].last.Compare(other[len(other)-1].last) >= 0)
}

// covers reports whether every point that meets other also meets s.
func (s spans[T]) covers(other spans[T]) bool {
	if len(s) == 0 {
		return true
	}
	for _, inner := range other {
		i, _ := slices.BinarySearchFunc(s, inner.last, func(outer span[T], last T) int { return outer.last.Compare(last) })
		if i == len(s) || s[i].first.Compare(inner.first) > 0 {
			return false
		}
	}
	return len(other) > 0
}
