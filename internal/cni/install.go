package cni

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

const installUsage = `Usage: nettb-cni install [flags]

Copies this program to the runtime's plugin folder and chains it in the node's
network, in place of the standard bandwidth plugin if that is there.

`

func runInstall(args []string) int {
	flags := flag.NewFlagSet("nettb-cni install", flag.ContinueOnError)
	binDir := flags.String("bin-dir", "/opt/cni/bin", "the runtime's `folder` of plugins")
	conf := flags.String("conf", "/etc/cni/net.d", "`path` of a network's list, or of a folder whose first network is meant")
	every := flags.Duration("every", 0, "keep running, and chain the plugin again at this `interval` if the list is rewritten")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), installUsage)
		flags.PrintDefaults()
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return exitUsage
	case flags.NArg() > 0 || *every < 0:
		flags.Usage()
		return exitUsage
	}
	// The program comes first: a list that names a missing plugin stops every pod from starting.
	err := copySelf(filepath.Join(*binDir, pluginType))
	if err == nil && *every > 0 {
		keepChained(*conf, *every)
	} else if err == nil {
		err = chain(*conf)
	}
	if err != nil {
		log.Print(err)
		return exitFailed
	}
	return 0
}

func copySelf(path string) error {
	program, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if installed, _ := os.ReadFile(path); bytes.Equal(installed, program) {
		return nil
	}
	if err := replaceFile(path, program, 0o755); err != nil {
		return fmt.Errorf("install %s: %w; name the runtime's plugin folder with --bin-dir, and run as root", path, err)
	}
	log.Printf("installed %s", path)
	return nil
}

// keepChained outlasts a network that is not there yet, or whose own agent rewrites its list.
func keepChained(conf string, every time.Duration) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for reported := ""; ctx.Err() == nil; {
		if err := chain(conf); err == nil {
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

// replaceFile shows a reader the old file or the new. No runtime takes the draft for a network.
func replaceFile(path string, data []byte, mode os.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".nettb-*.draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
