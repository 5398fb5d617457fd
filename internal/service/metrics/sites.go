package metrics

import "github.com/nettb/nettb/loader"

const siteHelp = " It includes the sites below. Limits that share their sites have them under the first target."

var (
	siteBytes   = counter("site_bytes_total", "A site's bytes on the wire, passed or dropped."+siteHelp, "site", "parent", "verdict")
	sitePackets = counter("site_packets_total", "A site's packets on the wire, passed or dropped."+siteHelp, "site", "parent", "verdict")
	siteRate    = gauge("site_rate_limit_bytes_per_second", "The rate of a site.", "site", "parent")
	siteFull    = gauge("site_full", "1 if a site has held packets back within the last second.", "site", "parent")

	parentBytes = counter("parent_bytes_total", "The bytes of a rule and of all rules below it, passed or dropped.", "rule", "verdict")
	ruleParent  = gauge("rule_parent_info", "Always 1. Its labels name a rule and its parent.", "rule", "parent")
	groupInfo   = gauge("group_info", "Always 1. Its label names the group whose limit this one spends.", "group")
)

func (c *collector) sites(s series, limit loader.Status) error {
	sites, err := c.loader.Sites(limit)
	for _, site := range sites {
		name, parent := labelValue(site.Name), labelValue(site.Above)
		s.put(siteBytes, float64(site.Passed.Bytes), name, parent, "passed")
		s.put(siteBytes, float64(site.Dropped.Bytes), name, parent, "dropped")
		s.put(sitePackets, float64(site.Passed.Packets), name, parent, "passed")
		s.put(sitePackets, float64(site.Dropped.Packets), name, parent, "dropped")
		if rate := site.Bucket.Rate; !rate.IsZero() {
			s.put(siteRate, float64(rate.PerSecond)/8, name, parent)
			s.put(siteFull, oneIf(site.IsFull), name, parent)
		}
	}
	return err
}
