package flows

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Count counts the targets' traffic, until stop, in the directions that none of the limits covers.
// The loader that it returns lists those counters beside the limits.
func Count(ctx context.Context, l *loader.Loader, targets []policy.Target, limits []loader.Status) (counting *loader.Loader, stop func() error, err error) {
	var requests []loader.Request
	for _, target := range targets {
		for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
			// A container may be listed under another name than it was given by.
			covers := func(limit loader.Status) bool {
				return limit.Direction == direction && (limit.Target == target || target.Kind != policy.Interface)
			}
			if target.IsPattern() || !slices.ContainsFunc(limits, covers) {
				requests = append(requests, loader.Request{Target: target, Direction: direction, Edit: loader.Replace(policy.Limit{})})
			}
		}
	}
	if requests == nil {
		return l, func() error { return nil }, nil
	}
	if counting, stop, err = l.Temporary(rand.Text()); err != nil {
		return nil, nil, err
	}
	if _, err := counting.Apply(ctx, requests, loader.ApplyOptions{}); err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return counting, stop, nil
}
