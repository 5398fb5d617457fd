// Package process finds the local process behind a flow.
package process

// Process is a running program. It chooses its own Name, which may hold any bytes.
type Process struct {
	PID  int
	Name string
}
