package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

// usageError is wrong usage or input.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitError ends nettb with a status of its own, and with no message if it holds no error.
type exitError struct {
	cause  error
	status int
}

func (e exitError) Error() string { return fmt.Sprint("exit status ", e.status) }

func isUsage(err error) bool {
	return errors.As(err, new(usageError)) || errors.As(err, new(*policy.InvalidError)) || errors.Is(err, loader.ErrAbsent)
}

// execute runs the chosen command, prints its error, and returns the exit status.
func (a *app) execute(ctx context.Context, root *cobra.Command, args []string) int {
	hasStarted := false
	noteStart(root, &hasStarted)
	cmd, err := root.ExecuteContextC(ctx)
	switch exit, hasStatus := errors.AsType[exitError](err); {
	case err == nil:
		return 0
	case hasStatus:
		if exit.cause != nil {
			a.printError(exit.cause)
		}
		return exit.status
	case !hasStarted: // cobra refused the command line
		a.json = a.json || slices.Contains(args, "--json") // it may have stopped before that flag
		err = usagef("%w; see `%s --help`", err, cmd.CommandPath())
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	}
	a.printError(err)
	if isUsage(err) {
		return exitUsage
	}
	return exitFailed
}

// printError gives each error of an errors.Join a line of its own.
func (a *app) printError(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		for _, part := range joined.Unwrap() {
			a.printError(part)
		}
		return
	}
	if a.json {
		a.printErrorJSON(err)
	} else {
		a.notef("nettb: %s", err)
	}
	if faults, isOfRows := errors.AsType[subscriber.Faults](err); isOfRows && len(faults) > 1 {
		a.printError(errors.Join(faults[1:]...))
	}
}

func noteStart(cmd *cobra.Command, hasStarted *bool) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*hasStarted = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		noteStart(sub, hasStarted)
	}
}
