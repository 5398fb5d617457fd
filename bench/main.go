// Command bench measures the real nettb binaries beside other limiters, in
// throwaway network namespaces, and prints Markdown tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

var (
	binDir    = flag.String("bin", "bin", "`folder` that holds nettb and nettb-cni")
	quick     = flag.Bool("quick", false, "shorten every run: checks the benchmark, but the figures mean little")
	withPeers = flag.Bool("peers", true, "also measure the other limiters")
	kernel    = flag.String("kernel", "", "run in a steady guest with this Debian kernel `series`, such as 6.12")
	rounds    = flag.Int("rounds", 0, "run each row `N` times, in place of its own number")
	skipRows  = flag.Int("skip", 0, "leave out the first `N` rows, to take up a run that was cut short")
	selected  = regexp.MustCompile("")
)

var suites = []suite{policeSuite, shapeSuite, shareSuite, lagSuite, followSuite, linesSuite, quotasSuite, runSuite, rulesSuite, containersSuite, agentSuite, totalSuite, viewsSuite, speedSuite, subscribersSuite, nestingSuite, historySuite, plotsSuite}

const usage = `usage: bench [flags] [SUITE...]

Suites: police shape share lag follow lines quotas run rules containers agent total views speed subscribers nesting history plots. With none named, all
but lag, follow and plots run on this kernel, and then shape, share, lag, follow, lines, subscribers, nesting and plots under Debian's 6.12.
Run it as root, from the checkout, on an idle machine. The exit status is 1 if
a measurement fails, but not if it misses its target.

`

func main() {
	flag.TextVar(selected, "run", selected, "run only the rows whose name matches this `regexp`")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	// Senders that never rest must leave room for the goroutine that measures.
	runtime.GOMAXPROCS(runtime.NumCPU() + 4)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) (err error) {
	if os.Geteuid() != 0 {
		return errors.New("making network namespaces needs root: run make bench")
	}
	if *binDir, err = filepath.Abs(*binDir); err != nil {
		return err
	}
	if len(names) > 0 && *kernel == "" {
		return runHere(ctx, names)
	}
	if *kernel == "" {
		*kernel = "6.12"
		err = runHere(ctx, []string{"police", "shape", "share", "lines", "quotas", "run", "rules", "containers", "agent", "total", "views", "speed", "subscribers", "nesting", "history"})
	}
	if len(names) == 0 {
		names = []string{"shape", "share", "lag", "follow", "lines", "subscribers", "nesting", "plots"}
	}
	return errors.Join(err, runInGuest(ctx, names))
}

func runHere(ctx context.Context, names []string) error {
	var chosen []suite
	for _, name := range names {
		i := slices.IndexFunc(suites, func(s suite) bool { return s.name == name })
		if i < 0 {
			return fmt.Errorf("there is no suite %q: see -help", name)
		}
		chosen = append(chosen, suites[i])
	}
	printHeader()
	failed := 0
	for _, s := range chosen {
		failed += s.run(ctx)
	}
	if failed > 0 {
		return fmt.Errorf("%d rows could not be measured", failed)
	}
	return ctx.Err()
}
