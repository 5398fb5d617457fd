package store

// Plan is a subscriber whose plan was changed by hand. Line is that plan and Filed the one that its
// file had then, as subscriber.Lines writes them. Either is empty for none.
type Plan struct{ File, Name, Line, Filed string }

var SubscriberChanges = Table[Plan]{
	name: "subscriber_changes", columns: "file TEXT, name TEXT, line TEXT, filed TEXT", key: "file, name",
	fields: func(r *Plan) []any { return []any{&r.File, &r.Name, &r.Line, &r.Filed} },
}

// SubscriberFiles has the last good plans of each file. A Shard's Data is lines, compressed with gzip.
var SubscriberFiles = Table[Shard]{
	name: "subscriber_files", columns: "file TEXT, shard INT, data BLOB", key: "file, shard", hasBlobs: true,
	fields: func(r *Shard) []any { return []any{&r.File, &r.Number, &r.Data} },
}
