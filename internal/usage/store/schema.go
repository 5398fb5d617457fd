package store

// version numbers the tables below and the types in their blobs. Once it is released, a change
// needs a new number and a migration in checkSchema.
const version = 1

// table is a Table of any type.
type table interface {
	definition() (name, statement string)
	rescue(from, to *Store) error
}

var tables = []table{Notes, Quotas, History, Cursors, SubscriberCounts, SubscriberHistory, SubscriberLinks, SubscriberChanges, SubscriberFiles}

// Times in the rows below are in seconds since 1970, unless their name says otherwise. A day or a month
// starts and ends at its date's midnight in UTC, whatever the time zone.

// Quota is what a quota has used, under the name that the kernel has for it.
type Quota struct {
	Name string
	// BeganNs is when it was first saved, and SavedNs when it last changed.
	BeganNs, SavedNs int64
	// Count is in JSON.
	Count string
}

var Quotas = Table[Quota]{
	name: "quotas", columns: "name TEXT, began_ns INT, saved_ns INT, count TEXT", key: "name",
	fields: func(r *Quota) []any { return []any{&r.Name, &r.BeganNs, &r.SavedNs, &r.Count} },
}

// Period is the traffic of a target or a rule in a span of time.
type Period struct {
	Span                    string
	Starts                  int64
	Target, Direction, Rule string
	Ends, Bytes, Packets    int64
	// P95 is in bits per second. It is -1 but for a target's month that is over.
	P95 int64
}

// History has the time first in its key, so that a save writes to few pages.
var History = Table[Period]{
	name: "history", key: "span, starts, target, direction, rule",
	columns: "span TEXT, starts INT, target TEXT, direction TEXT, rule TEXT, ends INT, bytes INT, packets INT, p95 INT",
	fields: func(r *Period) []any {
		return []any{&r.Span, &r.Starts, &r.Target, &r.Direction, &r.Rule, &r.Ends, &r.Bytes, &r.Packets, &r.P95}
	},
}

// Cursor says how much of one of the kernel's counters is in History. The two change together, so
// no byte is entered twice or left out, wherever a save is killed.
type Cursor struct {
	Counter               string
	Bytes, Packets, Moved int64
}

var Cursors = Table[Cursor]{
	name: "cursors", columns: "counter TEXT, bytes INT, packets INT, moved INT", key: "counter",
	fields: func(r *Cursor) []any { return []any{&r.Counter, &r.Bytes, &r.Packets, &r.Moved} },
}

// Shard holds those subscribers of a file whose names have one hash. A row for each subscriber
// would take seconds to save.
type Shard struct {
	File   string
	Number int64
	// Data is in Go's gob encoding.
	Data []byte
}

var SubscriberCounts = Table[Shard]{
	name: "subscriber_counts", columns: "file TEXT, shard INT, data BLOB", key: "file, shard", hasBlobs: true,
	fields: func(r *Shard) []any { return []any{&r.File, &r.Number, &r.Data} },
}

// ShardPeriod is the traffic of a shard's subscribers in a span of time.
type ShardPeriod struct {
	Span   string
	Starts int64
	Shard
}

var SubscriberHistory = Table[ShardPeriod]{
	name: "subscriber_history", columns: "span TEXT, starts INT, file TEXT, shard INT, data BLOB", key: "span, file, shard, starts", hasBlobs: true,
	fields: func(r *ShardPeriod) []any { return []any{&r.Span, &r.Starts, &r.File, &r.Number, &r.Data} },
}

// Link says that a limit has had the subscribers of a file. File names a ledger of their history.
type Link struct {
	Target, Direction, File, Side string
	// Turn is highest for the file that the limit had last, other than on trial.
	Turn int64
}

var SubscriberLinks = Table[Link]{
	name: "subscriber_links", columns: "target TEXT, direction TEXT, file TEXT, side TEXT, turn INT", key: "target, direction, file",
	fields: func(r *Link) []any { return []any{&r.Target, &r.Direction, &r.File, &r.Side, &r.Turn} },
}
