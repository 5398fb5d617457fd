package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/config"
)

// addFileFlag takes the present name as the default.
func addFileFlag(cmd *cobra.Command, name *string, usage string) {
	cmd.Flags().StringVarP(name, "file", "f", *name, usage)
	_ = cmd.MarkFlagFilename("file", "yaml", "yml", "json")
}

// loadConfig reads a config file, or standard input for "-". Waiting for input ends with ctx.
func (a *app) loadConfig(ctx context.Context, name string) (*config.File, error) {
	file, err := await(ctx, func() (*config.File, error) { return config.Load(name, a.stdin) })
	if err != nil && ctx.Err() == nil {
		return nil, usageError{err}
	}
	return file, err
}
