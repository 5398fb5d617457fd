package store

// Plan is a subscriber whose plan was changed by hand. Line is that plan and Filed the one that its
// file had then, as subscriber.Lines writes them. Either is empty for none.
type Plan struct{ File, Name, Line, Filed string }

var SubscriberChanges = Table[Plan]{
	name: "subscriber_changes", columns: "file TEXT, name TEXT, line TEXT, filed TEXT", key: "file, name",
	fields: func(r *Plan) []any { return []any{&r.File, &r.Name, &r.Line, &r.Filed} },
}

// Plans are the last good plans of a file of subscribers.
type Plans struct {
	File string
	// Lines are compressed with gzip.
	Lines []byte
}

var SubscriberFiles = Table[Plans]{
	name: "subscriber_files", columns: "file TEXT, lines BLOB", key: "file", hasBlobs: true,
	fields: func(r *Plans) []any { return []any{&r.File, &r.Lines} },
}
