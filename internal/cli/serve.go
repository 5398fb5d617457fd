package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/service/docker"
	"github.com/nettb/nettb/internal/service/metrics"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
)

const serviceConfig = "/etc/nettb/nettb.yaml"

type serveFlags struct {
	config, listen            string
	docker, subscriberMetrics bool
}

func (a *app) serveCommand() *cobra.Command {
	var flags serveFlags
	var isBackground bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Keep limits in force as their targets come and go",
		Long: `Apply a config file, and keep it applied: an interface that appears, a service that restarts
and, with --docker, a container that starts each get their limit. SIGHUP reads the file again.
It also undoes trials and saves counts, for which set starts one in the background if none runs.
Stopping the service leaves every limit in force.`,
		Example: `  nettb serve --config /etc/nettb/nettb.yaml
  nettb serve --docker --listen 127.0.0.1:9847`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if isBackground {
				return serve.RunInBackground(cmd.Context(), a.loader(), slog.New(slog.NewTextHandler(a.stderr, nil)))
			}
			if _, err := os.Stat(flags.config); errors.Is(err, os.ErrNotExist) && !cmd.Flags().Changed("config") {
				flags.config = ""
			}
			return a.serve(cmd.Context(), flags)
		},
	}
	cmd.Flags().StringVarP(&flags.config, "config", "f", serviceConfig, "apply `FILE`; the default may be absent, and '' is none")
	cmd.Flags().BoolVar(&flags.docker, "docker", false, "follow Docker or Podman, and limit containers by their labels too")
	cmd.Flags().StringVar(&flags.listen, "listen", "", "serve Prometheus metrics at `ADDR`, such as 127.0.0.1:9847")
	cmd.Flags().BoolVar(&flags.subscriberMetrics, "subscriber-metrics", false, "add metrics for each subscriber, up to 7 series in each direction")
	cmd.Flags().BoolVar(&isBackground, serve.BackgroundFlag, false, "")
	cmd.Flag(serve.BackgroundFlag).Hidden = true
	return cmd
}

func (a *app) serve(ctx context.Context, flags serveFlags) (err error) {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	// Otherwise Go ends the process at its first line of log that has no reader.
	signal.Ignore(syscall.SIGPIPE)

	engine := docker.NewEngine()
	options := serve.Options{
		Loader: loader.New(loader.Options{StateDir: a.stateDir, DataDir: a.dataDir, Engine: engine}),
		Log:    slog.New(slog.NewTextHandler(a.stderr, nil)), Reload: reload, Metrics: flags.listen, Page: metrics.Options{EachSubscriber: flags.subscriberMetrics},
	}
	if a.json {
		options.Log = slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	if flags.docker {
		options.Platform = serve.Containers{Engine: engine}
	}
	if options.File, err = flags.file(); err != nil {
		return usageError{err}
	}
	if err := serve.CheckAddress(flags.listen); err != nil {
		return usageError{err}
	}
	if err := serve.Run(ctx, options); err != nil {
		return err
	}
	// Whoever has locked themselves out for a time cannot start another service.
	if next, _ := options.Loader.CatchUp(context.WithoutCancel(ctx)); !next.IsZero() {
		return lookAfter(context.WithoutCancel(ctx), options.Loader)
	}
	return nil
}

func (f serveFlags) file() (*config.File, error) {
	switch {
	case f.subscriberMetrics && f.listen == "":
		return nil, errors.New("--subscriber-metrics has no effect without metrics: add --listen ADDR")
	case f.config == "-":
		return nil, errors.New("--config - cannot be read again for a reload: name a file")
	case f.config == "":
		return nil, nil
	}
	return config.Load(f.config, nil)
}
