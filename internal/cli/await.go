package cli

import (
	"context"
	"io"
)

// await makes a call that may wait for a pipe or a terminal, and leaves it behind if ctx ends first.
func await[T any](ctx context.Context, call func() (T, error)) (none T, err error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		return value, err
	}
}

// interruptible is a reader that stops waiting when ctx ends. The read that it leaves behind may
// still fill the buffer, so the caller must not use that again.
type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(buffer []byte) (int, error) {
	return await(r.ctx, func() (int, error) { return r.from.Read(buffer) })
}
