package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/service/metrics"
	"github.com/nettb/nettb/policy"
)

// listenPatience bounds the look-up of a host name, which the first limits wait for.
const listenPatience = time.Second

// CheckAddress refuses only what can never become an address to listen at.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil && address != "" {
		return fmt.Errorf("--listen %s is not an address: write one such as 127.0.0.1:9847", policy.Quote(address))
	}
	return nil
}

func (s *service) listen(ctx context.Context) (net.Listener, error) {
	ctx, cancel := context.WithTimeout(ctx, listenPatience)
	defer cancel()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.Metrics)
	if err == nil {
		s.Log.Info("serving metrics", "address", listener.Addr().String())
	}
	return listener, err
}

// openMetrics tries the address once, so that a ready service answers if it can, and returns the
// work that keeps it answering. At boot the address may come later, and no limit may wait for it.
// So only a service with nothing else to do gives up, and only on a fault that is not of that kind.
func (s *service) openMetrics(ctx context.Context) (work func() error, err error) {
	listener, err := s.listen(ctx)
	if err != nil && s.File == nil && s.Platform == nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil, fmt.Errorf("--listen: %w; choose another address", err)
	}
	answer := func() (err error) {
		if listener == nil {
			if listener, err = s.listen(ctx); err != nil {
				return err
			}
		}
		defer func() { listener = nil }()
		return metrics.Serve(ctx, listener, s.Loader, s.Page)
	}
	lastFault := ""
	return func() error {
		return persist(ctx, answer, func(err error) {
			if err.Error() != lastFault {
				lastFault = err.Error()
				s.Log.Warn("no metrics yet; trying again", "error", err)
			}
		})
	}, nil
}
