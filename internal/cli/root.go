// Package cli is nettb's command line. Each command is one file that parses, calls and prints.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/service/docker"
	"github.com/nettb/nettb/loader"
)

// version is set by the linker.
var version string

// app holds the global flags and the streams. Data goes to stdout, and messages to stderr.
type app struct {
	brevity brevity

	json     bool
	stateDir string
	dataDir  string
	yes      bool

	// clock is read once, as that reads every limit.
	clock time.Time

	stdin          io.Reader
	stdout, stderr io.Writer
}

// Run runs a command line and returns its exit status. The first SIGINT or SIGTERM cancels the
// command's context, and a second one ends the process.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	refuseUnknownShell(root)
	a.fitHelp(root)
	return a.execute(ctx, root, args)
}

// Command returns the tree of commands, to document it.
func Command() *cobra.Command { return new(app).rootCommand() }

// commandsOnLimits first catch up with what a killed nettb left undone.
var commandsOnLimits = []string{"set", "clear", "run", "status", "stats", "flows", "top", "serve", "apply", "export", "save", "upgrade"}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "nettb",
		Short: "Limit the bandwidth of interfaces, containers and pods with eBPF",
		Long: `nettb limits the bandwidth of interfaces, containers, pods and commands with eBPF.
Limits live in the kernel: they hold without a daemon, until they are cleared or the machine reboots.
With no command, nettb shows their status.

` + targetHelp,
		Example: `  nettb top eth0
  nettb set eth0 --rate 100mbit
  nettb status
  nettb clear eth0`,
		Version:           currentVersion(),
		Args:              suggestCommand,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.status(cmd.Context(), nil) },
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON")
	root.PersistentFlags().StringVar(&a.stateDir, "state-dir", "",
		"keep state in `DIR` (default $NETTB_STATE_DIR, or "+loader.DefaultStateDir+")")
	root.PersistentFlags().StringVar(&a.dataDir, "data-dir", "",
		"keep the usage of quotas in `DIR` (default $NETTB_DATA_DIR, or "+loader.DefaultDataDir+")")
	root.SetFlagErrorFunc(suggestFlag)
	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.setCommand(),
		a.clearCommand(),
		a.runCommand(),
		a.statusCommand(),
		a.statsCommand(),
		a.usageCommand(),
		a.subscribersCommand(),
		a.flowsCommand(),
		a.topCommand(),
		a.serveCommand(),
		a.replayCommand(),
		a.applyCommand(),
		a.exportCommand(),
		a.saveCommand(),
		a.doctorCommand(),
		a.upgradeCommand(),
		a.demoCommand(),
		a.versionCommand(),
		a.earlyCommand(),
		a.saveUsageCommand(),
		a.heirCommand(),
	)
	root.PersistentPreRun = func(cmd *cobra.Command, _ []string) {
		if cmd == root || slices.Contains(commandsOnLimits, cmd.Name()) {
			a.catchUp(cmd)
		}
	}
	return root
}

func (a *app) loader() *loader.Loader {
	return loader.New(loader.Options{StateDir: a.stateDir, DataDir: a.dataDir, Engine: docker.NewEngine()})
}
