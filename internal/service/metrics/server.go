// Package metrics serves the limits' state and counters to Prometheus.
package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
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

// Serve answers /metrics and /healthz on the listener until ctx ends, which is no error. It closes the listener.
// /readyz fails with the error of ready, if that is given and has one. Only with eachSubscriber does
// every subscriber have series of its own.
func Serve(ctx context.Context, listener net.Listener, l *loader.Loader, ready func() error, eachSubscriber bool, more ...prometheus.Collector) error {
	server := &http.Server{
		Handler:     handler(&collector{ctx: ctx, loader: l, eachSubscriber: eachSubscriber}, ready, more...),
		ReadTimeout: readTimeout, WriteTimeout: scrapeTimeout + readTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics on %s: %w", listener.Addr(), err)
	}
	return nil
}

func handler(metrics *collector, ready func() error, more ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(more, metrics)...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{Timeout: scrapeTimeout, MaxRequestsInFlight: maxScrapes}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ready != nil {
			if err := ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
