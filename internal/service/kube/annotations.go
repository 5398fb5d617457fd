package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/policy"
)

// standardNames are the annotations that runtimes pass to a bandwidth plugin, by the labels that mean the same.
var standardNames = map[string]string{
	label.Name(policy.Egress, "rate"):  "kubernetes.io/egress-bandwidth",
	label.Name(policy.Ingress, "rate"): "kubernetes.io/ingress-bandwidth",
}

// These keep a huge number from the parser of quantities, which would work out all its digits.
const longestExponent, longestQuantity = 2, 32

func isStandard(name string) bool {
	return slices.Contains(slices.Collect(maps.Values(standardNames)), name)
}

func isBandwidth(name string) bool { return label.IsOurs(name) || isStandard(name) }

// withStandard calls annotate with the two standard annotations turned into nettb's own.
func withStandard(annotations map[string]string, annotate func(map[string]string) (label.Limits, label.Unmet)) (label.Limits, label.Unmet) {
	own := maps.Clone(annotations)
	var faults []label.Fault
	for _, direction := range []policy.Direction{policy.Ingress, policy.Egress} {
		name := label.Name(direction, "rate")
		standard := standardNames[name]
		value, isGiven := annotations[standard]
		if !isGiven {
			continue
		}
		rate, err := rateOf(value)
		if err != nil {
			faults = append(faults, label.Fault{Label: name, Err: fmt.Errorf("annotation %s %w", standard, err)})
			continue
		}
		if _, isDoubled := annotations[name]; isDoubled {
			faults = append(faults, label.Fault{Label: name, Err: fmt.Errorf("annotations %s and %s both set one rate: keep one", standard, name)})
		}
		label.LowerRate(own, direction, policy.Rate{PerSecond: rate})
	}
	limits, unmet := annotate(own)
	unmet.Faults = append(faults, unmet.Faults...)
	for i, name := range unmet.PassedOver {
		if _, isGiven := annotations[name]; !isGiven {
			unmet.PassedOver[i] = standardNames[name]
		}
	}
	slices.Sort(unmet.PassedOver)
	return limits, unmet
}

// rateOf reads a Kubernetes quantity of bits a second.
func rateOf(text string) (uint64, error) {
	refusal := fmt.Errorf("%s is not a bandwidth: write bits a second from 1k to 1T, such as 10M", policy.Quote(text))
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(text) > longestQuantity || len(strings.TrimLeft(exponent, "+-")) > longestExponent {
		return 0, refusal
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1e3) < 0 || quantity.CmpInt64(1e12) > 0 {
		return 0, refusal
	}
	return uint64(quantity.Value()), nil
}
