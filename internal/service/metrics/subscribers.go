package metrics

import "github.com/nettb/nettb/loader"

var (
	subscriberCount = gauge("subscribers", "Subscribers that have a plan.")

	subscriberBytes     = counter("subscriber_bytes_total", "A subscriber's bytes on the wire, passed or dropped.", "subscriber", "verdict")
	subscriberPackets   = counter("subscriber_packets_total", "A subscriber's packets on the wire, passed or dropped.", "subscriber", "verdict")
	subscriberRate      = gauge("subscriber_rate_limit_bytes_per_second", "The rate of a subscriber's plan.", "subscriber")
	subscriberInfo      = gauge("subscriber_info", "Always 1. Its labels say more of a subscriber.", "subscriber", "label", "site")
	subscriberSuspended = gauge("subscriber_suspended", "1 while a subscriber is suspended, and otherwise absent.", "subscriber")
	subscriberPeak      = gauge("subscriber_peak_bytes_per_second", "The rate of a subscriber's boost.", "subscriber")
	subscriberQuota     = gauge("subscriber_quota_bytes", "The amount of a subscriber's quota, which both directions spend.", "subscriber")
	subscriberUsed      = gauge("subscriber_quota_used_bytes", "What a subscriber has used of its quota, in both directions.", "subscriber")
)

func (c *collector) subscribers(s series, limit loader.Status) error {
	if limit.Limit.Subscribers.IsZero() {
		return nil
	}
	s.put(subscriberCount, float64(limit.Subscribers))
	if !c.eachSubscriber {
		return nil
	}
	all, err := c.loader.Subscribers(limit)
	for i := range all {
		one := &all[i]
		if one.IsRemoved {
			continue
		}
		name := labelValue(one.Name)
		s.put(subscriberBytes, float64(one.Passed.Bytes), name, "passed")
		s.put(subscriberBytes, float64(one.Dropped.Bytes), name, "dropped")
		s.put(subscriberPackets, float64(one.Passed.Packets), name, "passed")
		s.put(subscriberPackets, float64(one.Dropped.Packets), name, "dropped")
		if !one.Rate.IsZero() {
			s.put(subscriberRate, float64(one.Rate.PerSecond)/8, name)
		}
		s.put(subscriberInfo, 1, name, labelValue(one.Label), labelValue(one.Site))
		if one.IsSuspended {
			s.put(subscriberSuspended, 1, name)
		}
		if !one.Peak.IsZero() {
			s.put(subscriberPeak, float64(one.Peak.PerSecond)/8, name)
		}
		if one.Usage != nil {
			s.put(subscriberQuota, float64(one.Quota.Allowance.Amount.Amount), name)
			s.put(subscriberUsed, float64(one.Usage.Used), name)
		}
	}
	return err
}
