package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const (
	// An address that a pod has is trusted for trustTime, and any other refused for refuseTime.
	trustTime, refuseTime = 10 * time.Minute, 10 * time.Second
	// mostRefused bounds how often strangers can make the agent ask the API server.
	mostRefused    = 16
	lookUpPatience = 5 * time.Second
)

var errStranger = errors.New("only the cluster's pods and nodes may read the metrics: add this address to the chart's metricsFrom")

// scrapers decides who may read the metrics, which name pods and show their traffic. Every node has
// a pod with its address, which is the agent's own.
type scrapers struct {
	cluster *cluster
	allowed []netip.Prefix

	mutex sync.Mutex
	// trusted and refused have the time of the last answer.
	trusted, refused map[netip.Addr]time.Time
}

func newScrapers(c *cluster, allowed []netip.Prefix) *scrapers {
	return &scrapers{cluster: c, allowed: allowed, trusted: map[netip.Addr]time.Time{}, refused: map[netip.Addr]time.Time{}}
}

// admit goes on trusting an address while the API server is away.
func (s *scrapers) admit(ctx context.Context, from netip.Addr) error {
	if from.IsLoopback() || slices.ContainsFunc(s.allowed, func(prefix netip.Prefix) bool { return prefix.Contains(from) }) {
		return nil
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.refused, func(_ netip.Addr, at time.Time) bool { return time.Since(at) > refuseTime })
	since, isTrusted := s.trusted[from]
	if _, isRefused := s.refused[from]; isRefused || !isTrusted && len(s.refused) >= mostRefused {
		return errStranger
	} else if isTrusted && time.Since(since) < trustTime {
		return nil
	}
	var pods corev1.PodList
	err := s.cluster.client.Get().Resource("pods").Param("resourceVersion", "0").
		Param("fieldSelector", fields.OneTermEqualSelector("status.podIP", from.String()).String()).Timeout(lookUpPatience).Do(ctx).Into(&pods)
	if len(pods.Items) > 0 || err != nil && isTrusted {
		s.trusted[from] = time.Now()
		return nil
	}
	delete(s.trusted, from)
	if s.refused[from] = time.Now(); err != nil {
		return fmt.Errorf("ask the API server who has this address: %w", err)
	}
	return errStranger
}
