package policy

// A tree has one lock, which all of an interface's packets take, and a few qdiscs for each rule.
const (
	fastestTree   = 2e9 // bits a second
	mostTreeRules = 128
)

// UsesHTB reports whether packets wait in HTB's classes, with or without fq in their leaves.
func (p Resolved) UsesHTB() bool { return p.Qdisc == HTB || p.HasTree }

// suitsTree reports whether the limit is a line's, with a rate that HTB can hold. Departure times
// alone let two packets leave at once, which then queue in the modem. That matters little at a high
// rate, and with subscribers the modems are behind their plans.
func (p Resolved) suitsTree() bool {
	if p.Shared.Mode != Shape || p.Shared.Rate.PerSecond > fastestTree || len(p.Rules) > mostTreeRules || !p.Subscribers.IsZero() {
		return false
	}
	for buckets := range p.AllBuckets() {
		for _, bucket := range []ResolvedBucket{buckets.Shared, buckets.Slowed} {
			if bucket.Waits() && (bucket.Rate.Packets || bucket.Burst.Duration(bucket.Rate) > longestHTBBurst) {
				return false
			}
		}
	}
	return true
}
