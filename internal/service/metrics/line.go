package metrics

import (
	"errors"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
)

var (
	lineDelay   = gauge("line_delay_seconds", "The queue beyond the interface, in the limit's direction, while round trips tell it.")
	roundTrip   = gauge("round_trip_seconds", "The mean round trip of the TCP flows of the last minute. An empty rule is the whole target.", "rule")
	retransmits = counter("retransmitted_packets_total", "TCP segments that came again or late.")

	siteRoundTrip       = gauge("site_round_trip_seconds", "The mean round trip of the TCP flows of a site's subscribers.", "site")
	subscriberRoundTrip = gauge("subscriber_round_trip_seconds", "The mean round trip of a subscriber's TCP flows.", "subscriber")
)

func (c *collector) line(s series, limit loader.Status) error {
	if !limit.Limit.MeasuresLatency() || limit.State == loader.Pending {
		return nil
	}
	if limit.Line.KnowsDelay {
		s.put(lineDelay, limit.Line.Delay.Seconds())
	}
	resent, unread := c.loader.Retransmits(limit)
	if unread == nil {
		s.put(retransmits, float64(resent))
	}
	paths, err := c.loader.Paths(limit)
	s.roundTrips(roundTrip, map[string]maps.Path{"": paths.All})
	s.roundTrips(roundTrip, paths.ByRule)
	s.roundTrips(siteRoundTrip, paths.BySite)
	if c.eachSubscriber {
		s.roundTrips(subscriberRoundTrip, paths.BySubscriber)
	}
	return errors.Join(unread, err)
}

func (s series) roundTrips(m metric, byName map[string]maps.Path) {
	for name, path := range byName {
		if path.RTT() != 0 {
			s.put(m, path.RTT().Seconds(), labelValue(name))
		}
	}
}
