package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/containernetworking/cni/pkg/types"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// network is the part of the plugin's entry that says where its pods are recorded. DEL and GC read
// nothing else, so a bad bandwidth cannot keep a pod from being removed.
type network struct {
	Name     string `json:"name"`
	StateDir string `json:"stateDir"`
}

func (n network) loader() *loader.Loader { return loader.New(loader.Options{StateDir: n.StateDir}) }

func (n network) validate() error {
	if n.StateDir != "" && !filepath.IsAbs(n.StateDir) {
		return invalidConfig(fmt.Errorf("stateDir %s is relative: write an absolute path", policy.Quote(n.StateDir)))
	}
	return nil
}

// config is the plugin's entry in a network's list. Keys match in any case.
type config struct {
	network
	settings
	RuntimeConfig struct {
		Bandwidth   settings          `json:"bandwidth"`
		Annotations map[string]string `json:"io.kubernetes.cri.pod-annotations"`
	} `json:"runtimeConfig"`

	// asked is what the pod's own annotations make of limits, and firstParts are for its namespace's groups.
	limits, asked, firstParts label.Limits
}

// settings may stand at the top level, or come from the runtime.
type settings struct {
	// Rates is nil unless one of its keys is there.
	*Rates
	FlowRate        *uint64  `json:"flowRate"`
	UnshapedSubnets []string `json:"unshapedSubnets"`
	ShapedSubnets   []string `json:"shapedSubnets"`
}

// Rates are the standard plugin's keys, in bits a second and bits.
type Rates struct {
	IngressRate  uint64 `json:"ingressRate"`
	IngressBurst uint64 `json:"ingressBurst"`
	EgressRate   uint64 `json:"egressRate"`
	EgressBurst  uint64 `json:"egressBurst"`
}

// over fills in what s leaves out. As with the standard plugin, the four rates and bursts go
// together. Unlike there, a list of subnets alone does not switch off the pods' annotations.
func (s settings) over(other settings) settings {
	s.Rates = cmp.Or(s.Rates, other.Rates, &Rates{})
	s.FlowRate = cmp.Or(s.FlowRate, other.FlowRate, new(uint64))
	if s.UnshapedSubnets == nil && s.ShapedSubnets == nil {
		s.UnshapedSubnets, s.ShapedSubnets = other.UnshapedSubnets, other.ShapedSubnets
	}
	return s
}

func readConfig(data []byte) (conf config, err error) {
	if err := decode(data, &conf); err != nil {
		return conf, err
	}
	if err := conf.validate(); err != nil {
		return conf, err
	}
	limits, err := conf.over(conf.RuntimeConfig.Bandwidth).toLimits()
	if err != nil {
		return conf, invalidConfig(err)
	}
	conf.limits = limits.Effective()
	return conf, nil
}

func decode[T any](data []byte, into *T) error {
	err := json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[string]string{"uint64": "a whole number of bits, such as 10000000", "[]string": `a list, such as ["10.0.0.0/8"]`}
		key := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		return invalidConfig(fmt.Errorf("%s is a JSON %s: write %s", key, wrong.Value, cmp.Or(wanted[wrong.Type.String()], "a "+wrong.Type.Kind().String())))
	} else if err != nil {
		return types.NewError(types.ErrDecodingFailure, err.Error(), "")
	}
	return nil
}

func invalidConfig(err error) error {
	return types.NewError(types.ErrInvalidNetworkConfig, err.Error(), "")
}
