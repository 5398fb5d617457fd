package kube

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nettb/nettb/internal/label"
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

// annotate is label's Annotate, with the two standard annotations beside nettb's own.
func annotate(ceiling label.Limits, annotations map[string]string) (limits label.Limits, unmet label.Unmet, err error) {
	own := map[string]string{}
	maps.Copy(own, annotations)
	for _, name := range slices.Sorted(maps.Keys(standardNames)) {
		standard := standardNames[name]
		value, isGiven := annotations[standard]
		if !isGiven {
			continue
		}
		if _, isDoubled := annotations[name]; isDoubled {
			return nil, unmet, fmt.Errorf("annotations %s and %s both set one rate: keep one", standard, name)
		}
		if own[name], err = rateOf(value); err != nil {
			return nil, unmet, fmt.Errorf("annotation %s %w", standard, err)
		}
	}
	limits, unmet, err = ceiling.Annotate(own)
	for i, name := range unmet.PassedOver {
		if _, isGiven := annotations[name]; !isGiven {
			unmet.PassedOver[i] = standardNames[name]
		}
	}
	slices.Sort(unmet.PassedOver)
	return limits, unmet, err
}

// rateOf rewrites a Kubernetes quantity of bits a second as a rate.
func rateOf(text string) (string, error) {
	refusal := fmt.Errorf("%s is not a bandwidth: write bits a second from 1k to 1T, such as 10M", policy.Quote(text))
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(text) > longestQuantity || len(strings.TrimLeft(exponent, "+-")) > longestExponent {
		return "", refusal
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1e3) < 0 || quantity.CmpInt64(1e12) > 0 {
		return "", refusal
	}
	return strconv.FormatInt(quantity.Value(), 10) + "bit", nil
}
