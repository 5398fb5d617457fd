// Package metrics serves the limits' state and counters to Prometheus.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nettb/nettb/loader"
)

const (
	readTimeout    = 5 * time.Second
	scrapeTimeout  = 25 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 16 << 10
	maxScrapes     = 8
)

// Options may all be zero.
type Options struct {
	// EachSubscriber gives every subscriber series of its own.
	EachSubscriber bool
	// More are served beside the limits' metrics.
	More []prometheus.Collector
	// Admit says why an address may not read /metrics, and Ready why /readyz fails.
	Admit func(context.Context, netip.Addr) error
	Ready func() error
}

// Serve answers /metrics, /healthz and /readyz on the listener until ctx ends, which is no error. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, l *loader.Loader, options Options) error {
	server := &http.Server{
		Handler:     handler(&collector{ctx: ctx, loader: l, eachSubscriber: options.EachSubscriber}, options),
		ReadTimeout: readTimeout, WriteTimeout: scrapeTimeout + readTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics on %s: %w", listener.Addr(), err)
	}
	return nil
}

func handler(metrics *collector, options Options) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(options.More, metrics)...)
	mux := http.NewServeMux()
	page := promhttp.HandlerFor(registry, promhttp.HandlerOpts{Timeout: scrapeTimeout, MaxRequestsInFlight: maxScrapes})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if options.Admit != nil {
			from, _ := netip.ParseAddrPort(r.RemoteAddr) // the server has written it
			if err := options.Admit(r.Context(), from.Addr().Unmap()); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
		}
		page.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if options.Ready != nil {
			if err := options.Ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
