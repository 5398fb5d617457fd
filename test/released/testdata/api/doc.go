// Package api uses every name that policy, maps and loader export in the released build, with the
// type that it has there. `make check` compiles it, so a change that would break a user of the
// library fails. Never edit it to make it compile.
package api

// valueOf returns a value that has no address, and so only the methods that take no pointer.
func valueOf[T any](v T) T { return v }
