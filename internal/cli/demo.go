package cli

import (
	"io"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/demo"
)

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Show limits at work on real traffic, in throwaway namespaces",
		Long: `Send real TCP and UDP with no limit, then policed, shaped, shared and following a line, and show what arrives.
The demo needs root and takes under 30 seconds. It has its own network namespaces and state folder,
so it touches no interface and no limit of this machine.`,
		Example: `  sudo nettb demo`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe would otherwise end the demo before it has cleaned up.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			if !a.json {
				_, err := demo.Run(ctx, a.stdout)
				return err
			}
			report, err := demo.Run(ctx, io.Discard)
			if err != nil {
				return err
			}
			return a.printJSON(report)
		},
	}
}
