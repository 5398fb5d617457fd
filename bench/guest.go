package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	// guestCrashed is the exit status of scripts/in-kernel when the guest ends early.
	guestCrashed = 125
	guestBoots   = 4
)

// runInGuest runs this program under another kernel. An emulated guest crashes
// now and then, so a new one takes up the run after the last row printed.
func runInGuest(ctx context.Context, names []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	writable := filepath.Dir(plotFile)
	if *keepFile != "" {
		if writable = "."; !filepath.IsLocal(*keepFile) {
			return fmt.Errorf("a guest cannot write to %s: give -keep a path in the checkout, such as build/trials", *keepFile)
		}
	}
	for boot := 1; ; boot++ {
		args := []string{"--steady", "--timeout", "14400", "--results", writable, *kernel, self}
		flag.VisitAll(func(f *flag.Flag) {
			if f.Name != "kernel" {
				args = append(args, "-"+f.Name+"="+f.Value.String())
			}
		})
		var printed strings.Builder
		cmd := exec.CommandContext(ctx, "scripts/in-kernel", append(args, names...)...)
		cmd.Stdout, cmd.Stderr = io.MultiWriter(os.Stdout, &printed), os.Stderr
		err := cmd.Run()
		if err == nil {
			return nil
		}
		if cmd.ProcessState.ExitCode() != guestCrashed || boot == guestBoots {
			return fmt.Errorf("run under %s: %w", *kernel, err)
		}
		*skipRows += strings.Count(strings.ReplaceAll(printed.String(), tableHead, ""), " |\n")
		fmt.Printf("\nThe guest crashed here; a new one goes on after row %d.\n\n", *skipRows)
	}
}
