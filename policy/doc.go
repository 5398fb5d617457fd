// Package policy describes bandwidth limits: rates, sizes, buckets, rules and
// the targets they apply to. It knows nothing of the kernel.
//
// A zero value means "not set". Every value prints as text that UnmarshalText
// reads back to the same value, so a [Limit] survives encoding/json exactly.
//
// Flags, config files, container labels and CNI all write a limit the same
// way: [Limit.Set] and [Rule.Set] for each setting, then [Limit.Validate].
//
// Only the names that nettb's docs and the example of package loader show are promised to stay.
package policy
