// Package sqlite links the database in which package loader saves usage. Import it for its effect:
//
//	import _ "github.com/nettb/nettb/loader/sqlite"
//
// A program that does without it is some megabytes smaller, and leaves the saving to nettb.
package sqlite

import (
	_ "time/tzdata" // an image may have no zone files

	_ "modernc.org/sqlite" // the driver
)
