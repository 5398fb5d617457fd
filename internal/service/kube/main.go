// Package kube is nettb-agent: `nettb serve` for a Kubernetes node. It keeps nettb-cni installed,
// and gives the service the node's pods as its source of limits.
//
// Nothing else imports this package, so that nettb and nettb-cni carry no Kubernetes client.
package kube

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/service/cni"
	"github.com/nettb/nettb/internal/service/kube/budget"
	"github.com/nettb/nettb/internal/service/metrics"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	usage = `Usage: nettb-agent --node NAME [flags]

Installs nettb-cni on a Kubernetes node, and keeps the node's pods limited as
their annotations and their namespaces' ask. Stopping it leaves every limit in force.

`
	exitFailed, exitUsage = 1, 2
)

type options struct {
	node, kubeconfig, config, listen string
	uninstall                        bool
	uninstallNodes                   string
	metricsFrom                      []netip.Prefix
	installer                        cni.Installer
}

func (o *options) flags() *flag.FlagSet {
	flags := flag.NewFlagSet("nettb-agent", flag.ContinueOnError)
	flags.StringVar(&o.node, "node", "", "this node's `name` in the cluster")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "reach the cluster with this `file`, and not as a pod's service account")
	flags.StringVar(&o.config, "config", "", "keep this config `file` applied too, as nettb serve does")
	flags.StringVar(&o.listen, "listen", "", "serve /metrics, /healthz and /readyz at this `address`, such as :9847")
	flags.StringVar(&o.installer.BinDir, "bin-dir", cni.DefaultBinDir, "the runtime's `folder` of plugins")
	flags.StringVar(&o.installer.Conf, "conf", cni.DefaultConf, "`path` of a network's list, or of a folder whose first network is meant")
	flags.StringVar(&o.installer.CacheDir, "cache-dir", cni.DefaultCacheDir, "the `folder` in which the runtime notes the pods that it has added")
	flags.BoolVar(&o.installer.Force, "force", false, "chain the plugin although none of the network's others is in --bin-dir")
	flags.BoolVar(&o.uninstall, "uninstall", false, "remove the plugin and every limit from the node; with --listen, then stay and be ready")
	flags.StringVar(&o.uninstallNodes, "uninstall-nodes", "", "have every pod of the DaemonSet in this `namespace` uninstall, and wait for that")
	flags.Func("metrics-from", "let this `prefix` read the metrics, beside the cluster's pods and nodes; may be repeated", func(text string) error {
		prefix, err := policy.ParsePrefix(text)
		o.metricsFrom = append(o.metricsFrom, prefix)
		return err
	})
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	return flags
}

// Main runs the program and returns its exit status.
func Main(args []string) int {
	var o options
	flags := o.flags()
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return exitUsage
	case flags.NArg() > 0 || o.node == "" && !o.uninstall && o.uninstallNodes == "":
		flags.Usage()
		return exitUsage
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run := o.follow
	if o.uninstall {
		run = o.remove
	} else if o.uninstallNodes != "" {
		run = o.removeEverywhere
	}
	if err := serve.CheckAddress(o.listen); err != nil {
		fmt.Fprintln(os.Stderr, "nettb-agent:", err)
		return exitUsage
	}
	if err := run(ctx, loader.New(loader.Options{})); err != nil {
		fmt.Fprintln(os.Stderr, "nettb-agent:", err)
		return exitFailed
	}
	return 0
}

func (o *options) follow(ctx context.Context, l *loader.Loader) error {
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)

	self, err := os.Executable()
	if err != nil {
		return err
	}
	o.installer.Program, o.installer.AsksForAnnotations = filepath.Join(filepath.Dir(self), "nettb-cni"), true
	cluster, err := connect(o.kubeconfig, o.node)
	if err != nil {
		return err
	}
	host := &node{installer: &o.installer, loader: l, changed: cluster.changed.ring}
	totals := &totals{node: o.node, client: cluster.budgets, loader: l.SavingOnRequest(), kept: map[budget.Key]*keptTotal{}}
	source := &pods{cluster: cluster, node: host, totals: totals, refusals: map[limitName]string{}}
	service := serve.Options{
		Loader: l, Log: slog.Default(), Reload: reload, Metrics: o.listen, Platform: source, Tried: source.tried, LongRests: true,
		Page: metrics.Options{Ready: source.ready, More: []prometheus.Collector{totals}, Admit: newScrapers(cluster, o.metricsFrom).admit},
	}
	if o.config != "" {
		if service.File, err = config.Load(o.config, nil); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { host.keep(ctx); return nil })
	group.Go(func() error { cluster.run(ctx); return nil })
	group.Go(func() error { return serve.Run(ctx, service) })
	return group.Wait()
}

// remove takes nettb off the node. Given an address to listen at, it then keeps running, as a
// DaemonSet would restart a pod that exits.
func (o *options) remove(ctx context.Context, l *loader.Loader) error {
	if err := o.installer.Uninstall(ctx, l); err != nil {
		return err
	}
	slog.Info("uninstalled")
	if o.listen == "" {
		return nil
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return err
	}
	return metrics.Serve(ctx, listener, l, metrics.Options{})
}

func (o *options) removeEverywhere(ctx context.Context, _ *loader.Loader) error {
	cluster, err := connect(o.kubeconfig, "")
	if err != nil {
		return err
	}
	return cluster.uninstallNodes(ctx, o.uninstallNodes)
}
