package policy

import (
	"slices"
	"strings"
)

// A Setting is one flag, or one key of a config file, with its value as text.
// Only a list has several values.
type Setting struct {
	Key    string
	Values []string
}

// Set changes one setting; key is the flag's word, and the value "none" removes
// it. Removing a rate removes its bucket's other settings too. An error starts
// with the value, does not name the key, and leaves the limit as it was.
func (l *Limit) Set(key string, values ...string) error { return set(l.fields(), key, values) }

// Set is [Limit.Set] for a rule. Each value of a list may itself be a
// comma-separated list, and the list replaces the old one. [ListItem] keeps a name whole.
func (r *Rule) Set(key string, values ...string) error { return set(r.fields(), key, values) }

// Settings returns what is set, without the rules, in the order of [LimitKeys].
// Set reads each one back.
func (l Limit) Settings() []Setting { return settings(l.fields()) }

// Settings returns what is set, without the name, in the order of [RuleKeys].
func (r Rule) Settings() []Setting { return settings(r.fields()) }

// LimitKeys returns the keys of [Limit.Set], in the order in which to apply them.
func LimitKeys() []string { return keys(new(Limit).fields()) }

// RuleKeys returns the keys of [Rule.Set], in the order in which to apply them.
func RuleKeys() []string { return keys(new(Rule).fields()) }

func (b *Buckets) fields() []field {
	own := []field{
		rateField("rate", &b.Shared),
		valueField("burst", &b.Shared.Burst, ParseSize),
		valueField("queue", &b.Shared.Queue, ParseSize),
		valueField("peak", &b.Shared.Peak, ParseRate),
		rateField("flow-rate", &b.Flow),
		valueField("flow-burst", &b.Flow.Burst, ParseSize),
		valueField("flow-queue", &b.Flow.Queue, ParseSize),
		valueField("per", &b.Per, parsePer),
	}
	return slices.Concat(own, b.Share.fields(), []field{valueField("share-by", &b.ShareBy, parsePer)}, b.Quota.fields())
}

func (l *Limit) fields() []field {
	return append(slices.Concat(l.Buckets.fields(), l.Subscribers.fields()),
		valueField("overhead", &l.Overhead, parseOverhead),
		valueField("mode", &l.Mode, parseMode),
		valueField("observe", &l.Observe, ParseBool),
		valueField("max-flows", &l.MaxFlows, parseMaxFlows),
	)
}

func (m *Match) fields() []field {
	return []field{
		listField("src", &m.Src, ParsePrefix),
		listField("dst", &m.Dst, ParsePrefix),
		listField("proto", &m.Proto, ParseProto),
		listField("sport", &m.Sport, ParsePortRange),
		listField("dport", &m.Dport, ParsePortRange),
		listField("dscp", &m.DSCP, parseDSCP),
		listField("src-mac", &m.SrcMAC, parseMAC),
		listField("dst-mac", &m.DstMAC, parseMAC),
		listField("from", &m.From, parseSender),
		listField("site", &m.Site, parseSiteName),
		valueField("mark", &m.Mark, parseMark),
		valueField("cgroup", &m.Cgroup, parseCgroup),
	}
}

func (r *Rule) fields() []field {
	return append(slices.Concat(r.Match.fields(), r.Buckets.fields()), valueField("exempt", &r.Exempt, ParseBool))
}

func set(fields []field, key string, values []string) error {
	for _, f := range fields {
		if f.key == key {
			return f.set(values)
		}
	}
	return refuse(strings.Join(values, ","), "is for a setting that does not exist here: use one of %s", strings.Join(keys(fields), ", "))
}

func settings(fields []field) []Setting {
	var all []Setting
	for _, f := range fields {
		if values := f.get(); len(values) > 0 {
			all = append(all, Setting{Key: f.key, Values: values})
		}
	}
	return all
}

func keys(fields []field) []string {
	all := make([]string, len(fields))
	for i, f := range fields {
		all[i] = f.key
	}
	return all
}
