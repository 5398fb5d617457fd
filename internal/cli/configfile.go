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
	var file *config.File
	loaded := make(chan error, 1)
	go func() {
		var err error
		file, err = config.Load(name, a.stdin)
		loaded <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-loaded:
		if err != nil {
			return nil, usageError{err}
		}
		return file, nil
	}
}
