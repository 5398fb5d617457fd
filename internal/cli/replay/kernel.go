package replay

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const defaultMaxFlows = 65536

// kernel is the real program, loaded once for frames with an Ethernet header and, if the capture
// has any, once more for those without. The two share their buckets and counters.
type kernel struct {
	config       maps.Config
	ethernet, ip *maps.Simulator
	subscribers  subscribers
	// timeless was loaded before the capture's date was known, and owns the quota table.
	timeless *maps.Simulator
}

func loadKernel(options Options) (*kernel, error) {
	resolved := options.Resolved
	resolved.Observe, resolved.Group = false, policy.ResolvedGroup{}
	// The rules are older than the serial, so that a second load keeps their counters.
	k := &kernel{config: maps.Config{Resolved: resolved, Serial: 1, MaxFlows: cmp.Or(options.MaxFlows, defaultMaxFlows), Exact: true}}
	for i := range resolved.Rules {
		k.config.Rules = append(k.config.Rules, maps.RuleConfig{Slot: uint32(i + 1)})
	}
	var err error
	if k.subscribers.Side = resolved.Subscribers.SideAt(options.Direction); !resolved.Subscribers.IsZero() {
		err = cmp.Or(k.subscribers.load(resolved.Subscribers.File), k.subscribers.loadSites(resolved.Subscribers.Sites))
	}
	if k.config.Subscribers, k.config.Parents.Table = k.subscribers.SubscriberConfig, k.subscribers.sites; err == nil {
		k.ethernet, err = maps.NewSimulator(k.config, nil)
	}
	if errors.Is(err, os.ErrPermission) && !errors.As(err, new(*policy.InvalidError)) {
		err = errors.New("replay runs the kernel program, which needs CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN; run as root, for example with sudo")
	}
	if err != nil {
		return nil, errors.Join(err, k.subscribers.close())
	}
	k.config.QuotaTable = k.ethernet.QuotaTable
	return k, nil
}

// start has the rules' times and the quotas' calendar go by the capture's own date.
func (k *kernel) start(firstPacket time.Time) error {
	now := maps.SimulatedMoment(origin, firstPacket.Local())
	if slices.ContainsFunc(k.config.Resolved.Rules, func(rule policy.ResolvedRule) bool { return len(rule.Match.When) > 0 }) {
		k.config.Clock = maps.NewLocalClock(now.Wall.Location(), now.WallOffset)
		timed, err := maps.NewSimulator(k.config, nil)
		if err != nil {
			return err
		}
		k.timeless, k.ethernet = k.ethernet, timed
	}
	if k.config.QuotaTable == nil {
		return nil
	}
	return errors.Join(k.config.QuotaTable.StartQuotas(k.config, now), k.subscribers.fill(now))
}

func (k *kernel) offer(packet maps.Packet, hasEthernet bool) (verdict maps.Verdict, err error) {
	if hasEthernet {
		return k.ethernet.Offer(packet)
	}
	if k.ip == nil {
		config := k.config
		config.NoEthernet = true
		if k.ip, err = maps.NewSimulator(config, k.ethernet.Set); err != nil {
			return verdict, err
		}
	}
	return k.ip.Offer(packet)
}

type tableUse struct {
	evicted int
	wasFull bool
}

// read fills in the report's counters, and says how the flow table has coped.
func (k *kernel) read(report *Report) (table tableUse, err error) {
	total, err := k.ethernet.Total()
	if err != nil {
		return table, err
	}
	report.Counters, report.Rules = total.Counters, []RuleReport{}
	for i, rule := range k.config.Resolved.Rules {
		totals, err := k.ethernet.Rule(k.config.Rules[i].Slot)
		if err != nil {
			return table, err
		}
		report.Rules = append(report.Rules, RuleReport{rule.Name, totals.Counters})
	}
	if report.Flows, err = k.ethernet.Flows(k.config); err == nil {
		err = k.subscribers.read(report)
	}
	fullAt, fullErr := k.ethernet.TableFullAt()
	return tableUse{evicted: int(total.FlowsCreated) - len(report.Flows), wasFull: fullAt != 0}, errors.Join(err, fullErr)
}

func (k *kernel) close() (err error) {
	for _, loaded := range []*maps.Simulator{k.ip, k.ethernet, k.timeless} {
		if loaded != nil {
			err = errors.Join(err, loaded.Close())
		}
	}
	return errors.Join(err, k.subscribers.close())
}
