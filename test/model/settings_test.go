package model

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/policy"
)

// A rate is either tight, and holds most of a probe back, or so high that all of a probe passes.
const (
	tight, open  = "16kbit", "80mbit"
	fastestTight = 16_000
)

// samples are the values that commands choose from. A new setting needs its line here, and its
// effect on a probe in predict_test.go if it has one.
var samples = map[string][]string{
	"rate":            {tight, open, "90mbit", "50kpps", "90%", "auto", "70mbit..95mbit", "none"},
	"burst":           {"100ms", "none"},
	"queue":           {"200ms", "none"},
	"peak":            {"200mbit", "none"},
	"flow-rate":       {tight, open, "none"},
	"flow-burst":      {"100ms", "none"},
	"flow-queue":      {"200ms", "none"},
	"per":             {"src", "dst/24", "dst-mac", "none"},
	"min-rate":        {"1mbit", "none"},
	"weight":          {"3", "none"},
	"priority":        {"high", "low", "none"},
	"share-by":        {"src", "dst", "none"},
	"quota":           {"1GB/month", "2GB/month", "1GB/30d", "none"},
	"window":          {"sliding", "none"},
	"reset-day":       {"15", "none"},
	"over-quota":      {"block", "count", "8kbit", "none"},
	"quota-both":      {"true", "true", "false"},
	"subscribers":     {"a.csv", "b.csv", "none"},
	"subscriber-side": {"src", "dst", "none"},
	"sites":           {"sites.csv", "sites.csv", "none"},
	"group":           {"g", "none"},
	"parent":          {"r1", "r2", "none"},
	"overhead":        {"docsis", "44,atm", "none"},
	"latency":         {"true", "false"},
	"probe":           {"10.0.1.2", "auto", "none"},
	"mode":            {"police", "shape", "leaky", "none"},
	"observe":         {"true", "false", "false"},
	"history":         {"true", "true", "false"},
	"max-flows":       {"2048", "none"},

	"src":     {"10.0.0.0/16", "192.0.2.0/24", "none"},
	"dst":     {"10.0.1.0/24", "10.0.0.0/16,fd00::/8", "none"},
	"proto":   {"udp", "tcp", "none"},
	"sport":   {"1024-65535", "22", "none"},
	"dport":   {"1001", "1002", "1001,1002", "none"},
	"dscp":    {"0", "ef", "none"},
	"src-mac": {"02:00:00:00:01:01", "none"},
	"dst-mac": {"02:00:00:00:01:01", "none"},
	"from":    {spareInterface, "none"},
	"site":    {"north east", "north,east", "none"},
	"mark":    {"0x10", "none"},
	"cgroup":  {"absent.slice", "none"},
	"user":    {"root", "4242", "none"},
	"when":    {"mon-sun", farFromNow, "none"},
	"free":    {"true", "false"},
	"exempt":  {"true", "false"},
}

// farFromNow is a day that does not come while the test runs, in any zone.
var farFromNow = time.Now().AddDate(0, 0, 4).Weekday().String()

// favourites are chosen more often, as other settings build on them.
var favourites = []string{"rate", "rate", "flow-rate", "quota", "quota-both", "over-quota", "history", "subscribers", "exempt", "site", "parent", "group", "sites"}

func TestEverySettingHasSamples(t *testing.T) {
	keys := slices.Compact(slices.Sorted(slices.Values(slices.Concat(policy.LimitKeys(), policy.RuleKeys()))))
	assert.Equal(t, keys, slices.Sorted(maps.Keys(samples)))
}
