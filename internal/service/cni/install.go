package cni

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const installUsage = `Usage: nettb-cni install [flags]

Copies this program to the runtime's plugin folder and chains it in the node's
network, in place of the standard bandwidth plugin if that is there.

`

// parseFlags is for a command with no arguments but its flags. The status is for one that may not run.
func parseFlags(flags *flag.FlagSet, usage string, args []string) (status int, mayRun bool) {
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return 0, false
	} else if err == nil && flags.NArg() > 0 {
		flags.Usage()
	}
	return exitUsage, err == nil && flags.NArg() == 0
}

func runInstall(args []string) int {
	flags := flag.NewFlagSet("nettb-cni install", flag.ContinueOnError)
	installer := &Installer{Program: "/proc/self/exe"}
	flags.StringVar(&installer.BinDir, "bin-dir", DefaultBinDir, "the runtime's `folder` of plugins")
	flags.StringVar(&installer.Conf, "conf", DefaultConf, "`path` of a network's list, or of a folder whose first network is meant")
	flags.BoolVar(&installer.Force, "force", false, "chain the plugin although none of the network's others is in --bin-dir")
	every := flags.Duration("every", 0, "keep running, and chain the plugin again at this `interval` if the list is rewritten")
	if status, mayRun := parseFlags(flags, installUsage, args); !mayRun {
		return status
	} else if *every < 0 {
		flags.Usage()
		return exitUsage
	}
	err := installer.copyProgram()
	if err == nil && *every > 0 {
		keepChained(installer, *every)
	} else if err == nil {
		err = installer.chain()
	}
	if err != nil {
		log.Print(err)
		return exitFailed
	}
	return 0
}

// keepChained outlasts a network that is not there yet, or whose own agent rewrites its list.
func keepChained(installer *Installer, every time.Duration) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for reported := ""; ctx.Err() == nil; {
		if err := installer.chain(); err == nil {
			reported = ""
		} else if err.Error() != reported {
			reported = err.Error()
			log.Print(reported)
		}
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
	}
}
