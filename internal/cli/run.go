package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/run"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/policy"
)

// A shell's exit statuses.
const exitCannotRun, exitNotFound, exitSignal = 126, 127, 128

type runFlags struct {
	rate, ingressRate string
	pid               int
	duration          string
	interfaces        []string
	isGiven           func(flag string) bool
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] {-- COMMAND [ARG...] | --pid N}",
		Short: "Give one command, or a running process, a limit of its own",
		Long: `Run a command, and limit what it and its children send and receive. Other traffic and other limits
stay as they are. nettb exits as the command does, and under sudo runs it as the caller, with the
caller's environment. Children that outlive the command stay limited.

With --pid, limit a process that is running, with its open connections and its children, until it or
nettb ends.`,
		Example: `  sudo nettb run --ingress-rate 20mbit -- curl -O https://example.com/big.iso
  sudo nettb run --rate 5mbit -- rsync -a photos/ backup:photos/
  sudo nettb run --ingress-rate 8mbit --pid "$(pidof -s curl)"`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.run(cmd.Context(), args, flags) },
	}
	flags.isGiven = cmd.Flags().Changed
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&flags.rate, "rate", "", "`RATE` for what the command sends")
	cmd.Flags().StringVar(&flags.ingressRate, "ingress-rate", "", "`RATE` for what it receives")
	cmd.Flags().StringArrayVar(&flags.interfaces, "interface", nil, "limit it only on the interface `NAME` (default: on all but loopback)")
	cmd.Flags().IntVar(&flags.pid, "pid", 0, "limit the running process `N`, in place of a command")
	cmd.Flags().StringVar(&flags.duration, "for", "", "with --pid, end after this `TIME`, such as 10m")
	_ = cmd.RegisterFlagCompletionFunc("interface", a.completeAnyTarget)
	_ = cmd.RegisterFlagCompletionFunc("rate", cobra.NoFileCompletions)
	_ = cmd.RegisterFlagCompletionFunc("ingress-rate", cobra.NoFileCompletions)
	return cmd
}

func (a *app) heirCommand() *cobra.Command {
	return &cobra.Command{
		Use: run.HeirCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return run.Inherit(cmd.Context(), a.loader(), a.stdin, a.stdout)
		},
	}
}

func (a *app) run(ctx context.Context, args []string, flags runFlags) error {
	switch {
	case flags.isGiven("pid") && len(args) > 0:
		return usagef("name either a COMMAND or --pid N")
	case !flags.isGiven("pid") && len(args) == 0:
		return usagef("name a COMMAND, as in `nettb run --rate 5mbit -- rsync ...`, or a running process with --pid N")
	case !flags.isGiven("pid") && flags.isGiven("for"):
		return usagef("--for goes with --pid: a command's limit lasts as long as the command")
	case a.json:
		return usagef("--json has no effect on run, which prints only what the command does")
	}
	options, err := flags.options()
	if err != nil {
		return err
	}
	options.Loader, options.Note = a.loader(), func(text string) { a.notef("nettb: %s", text) }
	if flags.isGiven("pid") {
		return a.attach(ctx, flags, options)
	}
	ended, err := run.Run(ctx, run.Command{Args: args, Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}, options)
	switch {
	case ended != nil:
		if err != nil {
			a.printError(err)
		}
		return exitError{nil, exitAs(ended)}
	case !errors.As(err, new(*run.StartError)):
		return err
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist):
		return exitError{err, exitNotFound}
	default:
		return exitError{err, exitCannotRun}
	}
}

func (a *app) attach(ctx context.Context, flags runFlags, options run.Options) error {
	// Whoever started nettb may stop reading before the limit is to end.
	signal.Ignore(syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	end := "until it ends"
	if flags.isGiven("for") {
		duration, err := parseFor(flags.duration)
		if err != nil {
			return err
		}
		var stop func()
		ctx, stop = context.WithTimeout(ctx, duration)
		defer stop()
		end = "for " + flags.duration
	}
	err := run.Attach(ctx, flags.pid, options, func(name string) {
		// The process outlives a kill of this one, so a service stands by to remove the limit then.
		if done, err := serve.LookAfter(options.Loader); err == nil {
			done()
		} else {
			a.warnf("if nettb is killed, the limit stays until its next command: %s", err)
		}
		a.printf("%s (pid %d) is limited %s; Ctrl-C lifts the limit.", name, flags.pid, end)
	})
	if errors.Is(err, run.ErrUnfit) {
		return usageError{err}
	}
	return err
}

func (f runFlags) options() (options run.Options, err error) {
	options.Rates = map[policy.Direction]policy.Rate{}
	for _, flag := range []struct {
		name, text string
		direction  policy.Direction
	}{{"rate", f.rate, policy.Egress}, {"ingress-rate", f.ingressRate, policy.Ingress}} {
		if !f.isGiven(flag.name) {
			continue
		}
		if options.Rates[flag.direction], err = policy.ParseRate(flag.text); err != nil {
			return options, usagef("--%s %w", flag.name, err)
		}
	}
	if len(options.Rates) == 0 {
		return options, usagef("give --rate, --ingress-rate or both, ahead of the command")
	}
	if options.Interfaces, err = parseTargets(f.interfaces); err != nil {
		return options, err
	}
	for _, target := range options.Interfaces {
		if target.Kind != policy.Interface {
			return options, usagef("--interface %s is not in the command's network namespace: name one such as eth0", target)
		}
	}
	return options, nil
}

// exitAs returns the command's exit status, or dies of the signal that it died of, as a shell's
// loop stops only for that. The Go runtime would answer the other signals with a stack trace, or not at all.
func exitAs(ended *os.ProcessState) int {
	status, _ := ended.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return status.ExitStatus()
	}
	switch fatal := status.Signal(); fatal {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL:
		signal.Reset(fatal)
		_ = syscall.Kill(os.Getpid(), fatal)
		time.Sleep(time.Second) // another thread may take the signal
	}
	return exitSignal + int(status.Signal())
}
