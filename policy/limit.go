package policy

import "slices"

// A Bucket is a rate and the sizes that go with it. With no Rate it limits nothing.
type Bucket struct {
	Rate  Rate `json:"rate,omitzero"`
	Burst Size `json:"burst,omitzero"`
	Queue Size `json:"queue,omitzero"`
	// Peak bounds how fast a burst leaves. Only a shared bucket has one.
	Peak Rate `json:"peak,omitzero"`
}

// Buckets are the two buckets of a target or of a rule: one that all its
// traffic shares, and one for each flow.
type Buckets struct {
	Shared Bucket `json:"shared,omitzero"`
	Flow   Bucket `json:"flow,omitzero"`
	Per    Per    `json:"per,omitzero"`
	Share  Share  `json:"share,omitzero"`
	// ShareBy gives each address an equal part of the shared rate, or of the share, and only then
	// each of its flows.
	ShareBy Per `json:"share-by,omitzero"`
	// Quota is spent by all the traffic that spends the shared bucket.
	Quota Quota `json:"quota,omitzero"`
}

// A Limit is the whole policy for one direction of a target. The zero Limit
// only counts.
type Limit struct {
	Buckets
	Mode Mode `json:"mode,omitzero"`
	// Observe counts what would be dropped or delayed, and lets it all through.
	Observe  bool   `json:"observe,omitzero"`
	MaxFlows uint32 `json:"max-flows,omitzero"`
	// History keeps the counts over time. A quota or subscribers do so too.
	History bool `json:"history,omitzero"`
	// Overhead changes what a packet costs every rate in bits or bytes.
	Overhead Overhead `json:"overhead,omitzero"`
	// Latency measures the round trips of TCP flows. A rate that follows the line does so too.
	Latency bool   `json:"latency,omitzero"`
	Probes  Probes `json:"probe,omitzero"`
	// Subscribers take the place of Flow for their addresses.
	Subscribers Subscribers `json:"subscribers,omitzero"`
	// Group names the group whose limit the traffic spends too.
	Group string `json:"group,omitzero"`
	// Rules are tried in order, a child before its parent, and the first match wins.
	Rules []Rule `json:"rules,omitempty"`
}

// A Rule gives some of a target's traffic buckets of its own. That traffic also
// spends the target's shared bucket; the rule's Flow, Per and ShareBy each replace
// the target's when set. Exempt traffic spends nothing.
type Rule struct {
	Name string `json:"name"`
	Match
	Buckets
	Exempt bool `json:"exempt,omitzero"`
	// Parent names a rule that takes the target's place in all that, and counts this rule's traffic too.
	Parent string `json:"parent,omitzero"`
	// Joins names an earlier rule, whose buckets and counters this rule's traffic uses as its own.
	// It is for programs: no flag or config file sets it.
	Joins string `json:"joins,omitzero"`
}

// Equal reports whether two limits have the same settings and the same rules
// in the same order.
func (l Limit) Equal(other Limit) bool {
	return equal(limitKeys, l.holder(), other.holder()) && slices.EqualFunc(l.Rules, other.Rules, Rule.Equal)
}

// Equal reports whether two rules have the same name and settings.
func (r Rule) Equal(other Rule) bool {
	return r.Name == other.Name && r.Joins == other.Joins && equal(ruleKeys, r.holder(), other.holder())
}

// KeepsHistory reports whether the limit's counts are kept over time.
func (l Limit) KeepsHistory() bool {
	hasQuota := func(rule Rule) bool { return !rule.Quota.Allowance.IsZero() }
	return l.History || !l.Quota.IsZero() || !l.Subscribers.IsZero() || slices.ContainsFunc(l.Rules, hasQuota)
}

// Files returns where the limit keeps the paths of the files that it names.
func (l *Limit) Files() []*string {
	return slices.DeleteFunc([]*string{&l.Subscribers.File, &l.Subscribers.Sites}, func(path *string) bool { return *path == "" })
}

// Clone returns a copy that shares no memory with l.
func (l Limit) Clone() Limit {
	l.Rules, l.Probes.Hosts = slices.Clone(l.Rules), slices.Clone(l.Probes.Hosts)
	for i := range l.Rules {
		l.Rules[i].Match = l.Rules[i].clone()
	}
	return l
}
