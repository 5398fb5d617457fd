package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/replay"
	"github.com/nettb/nettb/policy"
)

const leastMTU, mostMTU = 576, 65536

type replayFlags struct {
	replay.Options
	limit                *limitFlags
	config, target, plot string
	ingress, packets     bool
	flows                uint
}

func (a *app) replayCommand() *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Show what a limit would do to a packet capture",
		Long: `Run a pcap or pcapng capture (- for standard input) through the real kernel program, at the
capture's own times, and report what the limit would have passed, delayed and dropped.
Nothing is attached. A replayed sender does not slow down as a real one would.`,
		Example: `  nettb replay office.pcap --rate 20mbit --only-src 10.0.0.0/8 --plot office.svg
  nettb replay office.pcap -f nettb.yaml --target eth0
  tcpdump -i eth0 -Q out -s 128 -c 100000 -w - | nettb replay - --flow-rate 5mbit`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.replay(cmd.Context(), args[0], &f) },
	}
	f.limit = addLimitFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.ingress, "ingress", false, "replay as a limit on what arrives")
	addFileFlag(cmd, &f.config, "take the limit from a config `FILE`")
	flags.StringVar(&f.target, "target", "", "choose the config file's entry for `TARGET`")
	flags.Func("only-src", "replay only packets from these `ADDRESSES` or prefixes", appendEach(&f.OnlySrc, policy.ParsePrefix))
	flags.Func("only-dst", "replay only packets to these `ADDRESSES` or prefixes", appendEach(&f.OnlyDst, policy.ParsePrefix))
	flags.IntVar(&f.MTU, "mtu", 1500, "charge an IP packet of more `BYTES` as its segments")
	flags.BoolVar(&f.packets, "packets", false, "list each packet's verdict")
	flags.UintVar(&f.flows, "limit", 20, "list at most `N` flows in the table; 0 for all")
	flags.StringVar(&f.plot, "plot", "", "draw the offered and the passed rate in an SVG `FILE`")
	return cmd
}

func (a *app) replay(ctx context.Context, name string, f *replayFlags) error {
	if err := f.check(name); err != nil {
		return err
	}
	if err := a.planReplay(ctx, f); err != nil {
		return err
	}
	printer, timeline := replay.NewJSONPrinter(a.stdout, f.packets), new(replay.Timeline)
	if !a.json {
		printer = replay.NewTextPrinter(a.stdout, f.packets, int(f.flows))
	}
	f.Each = func(packet replay.Packet) error {
		timeline.Add(packet)
		return printer.Packet(packet)
	}
	title := name
	if name == "-" {
		title = "standard input"
	}
	report, err := a.replayFile(ctx, name, f)
	if errors.As(err, new(replay.FormatError)) {
		return usagef("%s %w", title, err)
	} else if err != nil {
		return err
	}
	if err = printer.Report(report); !a.json && (f.limit.isGiven() || f.config != "") {
		a.printf("")
		err = errors.Join(err, a.printResolved(f.Resolved, nil, nil))
		a.printQuotas(f.Resolved)
	}
	for _, warning := range report.Warnings {
		a.warnf("%s", warning)
	}
	if f.plot != "" {
		err = errors.Join(err, os.WriteFile(f.plot, []byte(timeline.SVG(filepath.Base(title), f.Resolved.Shared.Rate)), 0o644))
	}
	return errors.Join(err, ctx.Err())
}

func (f *replayFlags) check(name string) error {
	switch {
	case f.config != "" && f.limit.isGiven():
		return usagef("-f gives the whole limit: leave out the limit flags, or -f")
	case f.config == "" && f.target != "":
		return usagef("--target chooses an entry of a config file: add -f FILE")
	case f.config == "-" && name == "-":
		return usagef("the capture and the config cannot both be standard input: name a file for one")
	case f.MTU < leastMTU || f.MTU > mostMTU:
		return usagef("--mtu %d is out of range: write %d to %d", f.MTU, leastMTU, mostMTU)
	case f.plot != "" && !strings.EqualFold(filepath.Ext(f.plot), ".svg"):
		return usagef("--plot %s is not an SVG file: end its name in .svg", f.plot)
	}
	if _, err := os.Stat(filepath.Dir(f.plot)); err != nil {
		return usagef("--plot %s: %w", f.plot, errors.Unwrap(err))
	}
	return nil
}

func (a *app) replayFile(ctx context.Context, name string, f *replayFlags) (replay.Report, error) {
	progress := &replay.Progress{Reader: interruptible{ctx, a.stdin}, Out: a.stderr, InPlace: display.IsTerminal(a.stderr)}
	if f.packets && display.IsTerminal(a.stdout) {
		progress.Out = io.Discard
	}
	if name != "-" {
		file, err := await(ctx, func() (*os.File, error) { return os.Open(name) }) // a FIFO waits for its writer
		if errors.Is(err, context.Canceled) {
			return replay.Report{}, err
		} else if err != nil {
			return replay.Report{}, usageError{err}
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return replay.Report{}, err
		} else if info.IsDir() {
			return replay.Report{}, replay.FormatError("is a folder: name a capture in it")
		}
		progress.Reader, progress.Size = interruptible{ctx, file}, info.Size()
	}
	defer progress.Clear()
	return replay.Run(ctx, progress, f.Options)
}
