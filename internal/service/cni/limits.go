package cni

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/policy"
)

// unshaped names the rule for the traffic that is exempt.
const unshaped = "unshaped"

// The standard plugin insists on a burst and an annotation has none, so runtimes make one up.
var madeUpBursts = []uint64{math.MaxInt32, math.MaxUint32, math.MaxUint32*8 - 1}

// toLimits returns a limit for both directions, with or without a rate.
func (s settings) toLimits() (label.Limits, error) {
	limits := label.Limits{}
	for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
		limit := policy.Limit{Buckets: s.buckets(direction)}
		var err error
		if limit.Rules, err = s.rules(direction); err != nil {
			return nil, err
		}
		if err := limit.Validate(direction); err != nil {
			return nil, withOwnKey(err, direction)
		}
		limits[direction] = limit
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
	switch {
	case len(s.ShapedSubnets) > 0 && len(s.UnshapedSubnets) > 0:
		return nil, errors.New("shapedSubnets and unshapedSubnets are both set: keep one")
	case len(s.ShapedSubnets) > 0:
		listed, err := peerRule("shaped", direction, s.ShapedSubnets...)
		rest, _ := peerRule(unshaped, direction, "0.0.0.0/0", "::/0")
		return []policy.Rule{listed, rest}, err
	case len(s.UnshapedSubnets) > 0:
		listed, err := peerRule(unshaped, direction, s.UnshapedSubnets...)
		return []policy.Rule{listed}, err
	default:
		return nil, nil
	}
}

func peerRule(name string, direction policy.Direction, subnets ...string) (policy.Rule, error) {
	rule := policy.Rule{Name: name, Exempt: name == unshaped}
	peers := &rule.Dst
	if direction == policy.Ingress {
		peers = &rule.Src
	}
	for _, subnet := range subnets {
		prefix, err := policy.ParsePrefix(subnet)
		if err != nil {
			return rule, fmt.Errorf("%sSubnets %w", name, err)
		}
		*peers = append(*peers, prefix)
	}
	return rule, nil
}

// withOwnKey rewords a refusal with the key that the CNI config uses.
func withOwnKey(err error, direction policy.Direction) error {
	keys := map[string]string{"rate": direction.String() + "Rate", "burst": direction.String() + "Burst", "flow-rate": "flowRate"}
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok && keys[invalid.Key] != "" {
		return fmt.Errorf("%s %w", keys[invalid.Key], invalid.Err)
	}
	return err
}
