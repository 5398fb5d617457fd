package cni

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nettb/nettb/policy"
)

// The standard plugin insists on a burst and an annotation has none, so runtimes make one up.
var madeUpBursts = []uint64{math.MaxInt32, math.MaxUint32, math.MaxUint32*8 - 1}

// toLimits returns a limit for each direction that has a rate.
func (s settings) toLimits() (map[policy.Direction]policy.Limit, error) {
	limits := map[policy.Direction]policy.Limit{}
	for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
		limit := policy.Limit{Buckets: s.buckets(direction)}
		var err error
		if limit.Rules, err = s.rules(direction); err != nil {
			return nil, err
		}
		if err := limit.Validate(direction); err != nil {
			return nil, withOwnKey(err, direction)
		}
		if limit.Buckets != (policy.Buckets{}) {
			limits[direction] = limit
		}
	}
	return limits, nil
}

func (s settings) buckets(direction policy.Direction) (buckets policy.Buckets) {
	rate, burst := s.EgressRate, s.EgressBurst
	if direction == policy.Ingress {
		rate, burst = s.IngressRate, s.IngressBurst
	}
	buckets.Shared.Rate.PerSecond, buckets.Flow.Rate.PerSecond = rate, *s.FlowRate
	if burst != 0 && !slices.Contains(madeUpBursts, burst) {
		buckets.Shared.Burst = policy.Size{Amount: max(burst/8, 1), Unit: policy.Bytes}
	}
	return buckets
}

// rules turns the subnets into rules on the address of the pod's peer.
func (s settings) rules(direction policy.Direction) ([]policy.Rule, error) {
	peer := "dst"
	if direction == policy.Ingress {
		peer = "src"
	}
	shaped, unshaped := policy.Rule{Name: "shaped"}, policy.Rule{Name: "unshaped", Exempt: true}
	switch {
	case len(s.ShapedSubnets) > 0 && len(s.UnshapedSubnets) > 0:
		return nil, errors.New("shapedSubnets and unshapedSubnets are both set: keep one")
	case len(s.ShapedSubnets) > 0:
		err := errors.Join(matchSubnets(&shaped, peer, s.ShapedSubnets), unshaped.Set(peer, "0.0.0.0/0", "::/0"))
		return []policy.Rule{shaped, unshaped}, err
	case len(s.UnshapedSubnets) > 0:
		err := matchSubnets(&unshaped, peer, s.UnshapedSubnets)
		return []policy.Rule{unshaped}, err
	default:
		return nil, nil
	}
}

func matchSubnets(rule *policy.Rule, peer string, subnets []string) error {
	if err := rule.Set(peer, subnets...); err != nil {
		return fmt.Errorf("%sSubnets %w", rule.Name, err)
	}
	return nil
}

// withOwnKey rewords a refusal with the key that the CNI config uses.
func withOwnKey(err error, direction policy.Direction) error {
	keys := map[string]string{"rate": direction.String() + "Rate", "burst": direction.String() + "Burst", "flow-rate": "flowRate"}
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok && keys[invalid.Key] != "" {
		return fmt.Errorf("%s %w", keys[invalid.Key], invalid.Err)
	}
	return err
}
