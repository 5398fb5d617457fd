package cli

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// subscriberOrders has each order's key, of which the largest comes first. Names settle the rest.
var subscriberOrders = map[string]func(*loader.SubscriberStats) uint64{
	"name":  func(*loader.SubscriberStats) uint64 { return 0 },
	"bytes": func(s *loader.SubscriberStats) uint64 { return s.Passed.Bytes },
	"drops": func(s *loader.SubscriberStats) uint64 { return s.Dropped.Packets + s.WouldDrop.Packets },
	"delay": func(s *loader.SubscriberStats) uint64 { return s.Delayed.Packets + s.WouldDelay.Packets },
	"rate":  func(s *loader.SubscriberStats) uint64 { return s.Rate.PerSecond },
}

type listFlags struct {
	order        string
	count        uint
	csv, removed bool
	sites        []string
	*directionFlags
}

func (a *app) listSubscribersCommand() *cobra.Command {
	flags := listFlags{order: "name"}
	cmd := &cobra.Command{
		Use:   "list TARGET",
		Short: "List the subscribers, with their plans and counters",
		Long: `List each subscriber in each direction, with its plan's rate and what it has used since its name first
appeared. Bytes are whole frames, and what passed includes what was delayed.`,
		Example: `  nettb subscribers list lan0 --sort bytes --limit 10
  nettb subscribers list lan0 --all --csv >december.csv`,
		Args:              targetArgs(1),
		ValidArgsFunction: a.completeLimited,
	}
	cmd.Flags().SortFlags = false
	addOneOf(cmd, &flags.order, "sort", "order by name, or put the largest first:", "name", "bytes", "drops", "delay", "rate")
	cmd.Flags().UintVar(&flags.count, "limit", 0, "list at most `N` rows; 0 for all")
	cmd.Flags().StringArrayVar(&flags.sites, "site", nil, "list only the subscribers of the site `NAME`; repeat it for more")
	_ = cmd.RegisterFlagCompletionFunc("site", cobra.NoFileCompletions)
	cmd.Flags().BoolVar(&flags.removed, "all", false, "also list the names that were removed")
	cmd.Flags().BoolVar(&flags.csv, "csv", false, "print CSV, with exact numbers")
	flags.directionFlags = addDirectionFlags(cmd, "only the limit on what leaves the target", "only the limit on what arrives")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if flags.csv && a.json {
			return usagef("--csv and --json are two formats: give one of them")
		}
		rows, limits, err := a.chosenSubscribers(cmd, args, flags)
		switch {
		case err != nil:
			return err
		case a.json:
			return a.printSubscribersJSON(rows, a.readSubscriberPaths(a.loader(), limits))
		case flags.csv:
			return a.printSubscribersCSV(rows)
		case len(rows) == 0 && flags.sites != nil:
			a.notef("%s has no subscriber in site %s", args[0], strings.Join(flags.sites, " or "))
			return nil
		case len(rows) == 0:
			a.notef("%s has no subscriber yet; add one to its file, or with `nettb subscribers set`", args[0])
			return nil
		}
		return subscribersTable(rows).Write(a.stdout)
	}
	return cmd
}

func (a *app) chosenSubscribers(cmd *cobra.Command, args []string, flags listFlags) (rows []*loader.SubscriberStats, distinct []loader.Status, err error) {
	l := a.loader()
	limits, err := a.limits(cmd.Context(), l, args)
	if err != nil {
		return nil, nil, err
	}
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool {
		return !flags.includes(limit.Direction) || limit.Limit.Subscribers.IsZero() && !limit.IsUnreadable
	})
	if len(limits) == 0 {
		return nil, nil, usagef("%s has no subscribers: give it a file with `nettb set %[1]s --subscribers FILE`", args[0])
	}
	for _, limit := range limits {
		if limit.Reason != "" {
			a.warnf("%s is %s: %s", limitName(limit.Target, limit.Direction), limit.State, limit.Reason)
		}
	}
	distinct = onceForEachSide(limits)
	if asked, err := parseTargets(args); err == nil {
		for i := range distinct {
			if slices.ContainsFunc(limits, func(other loader.Status) bool {
				return other.Target != distinct[i].Target && shareCounters(other, distinct[i])
			}) {
				distinct[i].Target = asked[0]
			}
		}
	}
	rows, err = flags.choose(l, distinct)
	return rows, distinct, err
}

// shareCounters reports whether two limits count their subscribers' traffic in the same place.
func shareCounters(a, b loader.Status) bool {
	return a.Limit.Subscribers.File == b.Limit.Subscribers.File && a.Limit.Subscribers.SideAt(a.Direction) == b.Limit.Subscribers.SideAt(b.Direction)
}

// onceForEachSide keeps one of the limits that share their subscribers' counters.
func onceForEachSide(limits []loader.Status) (distinct []loader.Status) {
	for _, limit := range limits {
		if limit.Attach != "" && !limit.Limit.Subscribers.IsZero() && !slices.ContainsFunc(distinct, func(other loader.Status) bool { return shareCounters(limit, other) }) {
			distinct = append(distinct, limit)
		}
	}
	return distinct
}

// choose never holds many more rows than it is to return.
func (f listFlags) choose(l *loader.Loader, limits []loader.Status) (rows []*loader.SubscriberStats, err error) {
	key, lastName := subscriberOrders[f.order], ""
	keepFirst := func() {
		slices.SortFunc(rows, func(a, b *loader.SubscriberStats) int {
			if order := cmp.Or(cmp.Compare(key(b), key(a)), strings.Compare(a.Name, b.Name), cmp.Compare(a.Direction, b.Direction)); order != 0 {
				return order
			}
			return strings.Compare(a.Target.String(), b.Target.String())
		})
		if f.count != 0 && uint(len(rows)) > f.count {
			if rows = rows[:f.count]; f.order == "name" {
				lastName = rows[f.count-1].Name
			}
		}
	}
	isWanted := func(s *loader.Subscriber) bool {
		return (f.removed || s.HasAddress()) && (f.sites == nil || slices.Contains(f.sites, s.Site)) && (lastName == "" || s.Name <= lastName)
	}
	err = l.EachSubscriber(limits, isWanted, func(s loader.SubscriberStats) {
		if rows = append(rows, &s); f.count != 0 && uint(len(rows))/2 > f.count {
			keepFirst()
		}
	})
	keepFirst()
	return rows, err
}

// subscriberState says what keeps a subscriber from its plan, if anything.
func subscriberState(s *loader.SubscriberStats) string {
	switch {
	case s.IsRemoved:
		return "removed"
	case s.IsSuspended:
		return "suspended"
	case s.Usage != nil && s.Usage.IsExhausted():
		return "quota " + s.Usage.State()
	}
	return ""
}

func boostText(s *loader.Subscriber) string {
	if s.Peak.IsZero() {
		return ""
	}
	return s.Burst.String() + " at " + s.Peak.String()
}

func addressTexts(s *loader.Subscriber) []string {
	texts := []string{}
	for _, address := range s.AllAddresses() {
		texts = append(texts, address.String())
	}
	return texts
}

type subscriberJSON struct {
	Name      string           `json:"name"`
	Label     string           `json:"label,omitzero"`
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`
	Addresses []string         `json:"addresses"`
	Site      string           `json:"site,omitzero"`
	Rate      uint64           `json:"rate_bits_per_second"`
	MinRate   uint64           `json:"min_rate_bits_per_second,omitzero"`
	Burst     uint64           `json:"burst_bytes,omitzero"`
	Peak      uint64           `json:"peak_bits_per_second,omitzero"`
	Suspended bool             `json:"suspended,omitzero"`
	maps.Counters
	Quota     uint64  `json:"quota_bytes,omitzero"`
	Used      *uint64 `json:"used_bytes,omitzero"`
	Exhausted bool    `json:"exhausted,omitzero"`
	Removed   bool    `json:"removed,omitzero"`
	ByHand    bool    `json:"by_hand,omitzero"`
	Until     int64   `json:"until_unix_ms,omitzero"`
	subscriberPathJSON
}

// printSubscribersJSON writes one row to a line, and never holds all of the text.
func (a *app) printSubscribersJSON(rows []*loader.SubscriberStats, paths subscriberPaths) error {
	out, separator := bufio.NewWriter(a.stdout), "\n"
	_, _ = out.WriteString(`{"subscribers":[`) // Flush reports its error
	for _, s := range rows {
		row := subscriberJSON{
			Name: s.Name, Target: s.Target, Direction: s.Direction, Addresses: addressTexts(s.Subscriber), Site: s.Site,
			Rate: s.Rate.PerSecond, MinRate: s.MinRate.PerSecond, Counters: s.Counters, Removed: s.IsRemoved,
			Label: s.Label, Burst: s.BoostBytes(), Peak: s.Peak.PerSecond, Suspended: s.IsSuspended, ByHand: s.IsByHand, Until: unixMilli(s.Until),
			subscriberPathJSON: encodeSubscriberPath(paths.of(s)),
		}
		if s.Usage != nil {
			row.Quota, row.Used, row.Exhausted = s.Quota.Allowance.Amount.Amount, &s.Usage.Used, s.Usage.IsExhausted()
		}
		encoded, err := json.Marshal(row)
		if err != nil {
			return err
		}
		_, _ = out.WriteString(separator + string(display.CleanJSON(encoded)))
		separator = ",\n"
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

func (a *app) printSubscribersCSV(rows []*loader.SubscriberStats) error {
	out := csv.NewWriter(a.stdout)
	_ = out.Write([]string{ // Error reports a failure
		"name", "target", "direction", "site", "addresses", "rate_bits_per_second", "passed_bytes", "passed_packets",
		"delayed_bytes", "delayed_packets", "dropped_bytes", "dropped_packets", "quota_bytes", "used_bytes", "removed",
		"label", "suspended", "burst_bytes", "peak_bits_per_second",
	})
	for _, s := range rows {
		cells := []string{
			display.Spreadsheet(s.Name), display.Spreadsheet(s.Target.String()), s.Direction.String(), display.Spreadsheet(s.Site),
			strings.Join(addressTexts(s.Subscriber), " "),
		}
		for _, number := range []uint64{
			s.Rate.PerSecond, s.Passed.Bytes, s.Passed.Packets, s.Delayed.Bytes, s.Delayed.Packets, s.Dropped.Bytes, s.Dropped.Packets,
		} {
			cells = append(cells, strconv.FormatUint(number, 10))
		}
		quota, used := "", ""
		if s.Usage != nil {
			quota, used = strconv.FormatUint(s.Quota.Allowance.Amount.Amount, 10), strconv.FormatUint(s.Usage.Used, 10)
		}
		burst, peak := "", ""
		if !s.Peak.IsZero() {
			burst, peak = strconv.FormatUint(s.BoostBytes(), 10), strconv.FormatUint(s.Peak.PerSecond, 10)
		}
		_ = out.Write(append(cells, quota, used, strconv.FormatBool(s.IsRemoved), display.Spreadsheet(s.Label), strconv.FormatBool(s.IsSuspended), burst, peak))
	}
	out.Flush()
	return out.Error()
}

func subscribersTable(rows []*loader.SubscriberStats) *display.Table {
	table := &display.Table{Columns: []display.Column{
		{Title: "NAME"}, {Title: "LABEL", Optional: true}, {Title: "TARGET", Optional: true}, {Title: "DIRECTION"}, {Title: "SITE", Optional: true},
		{Title: "RATE", Right: true}, {Title: "MINIMUM", Right: true, Optional: true}, {Title: "BOOST", Optional: true},
		{Title: "PASSED", Right: true}, {Title: "DELAYED", Right: true}, {Title: "DROPPED", Right: true},
		{Title: "QUOTA", Optional: true}, {Title: "ADDRESSES"},
	}}
	namesTargets := slices.ContainsFunc(rows, func(s *loader.SubscriberStats) bool { return s.Target != rows[0].Target })
	for _, s := range rows {
		var target, minimum, quota string
		rate, addresses := s.Rate.String(), joinSome(addressTexts(s.Subscriber))
		if namesTargets {
			target = s.Target.String()
		}
		if !s.MinRate.IsZero() {
			minimum = s.MinRate.String()
		}
		if s.Usage != nil {
			quota = display.Bytes(s.Usage.Used) + " of " + s.Quota.Allowance.String()
		}
		if s.IsRemoved {
			rate, addresses = "", "(removed)"
		} else if s.IsSuspended {
			rate = "suspended"
		}
		table.Add(s.Name, s.Label, target, s.Direction.String(), s.Site, rate, minimum, boostText(s.Subscriber), display.Bytes(s.Passed.Bytes),
			display.Number(s.Delayed.Packets+s.WouldDelay.Packets), display.Number(s.Dropped.Packets+s.WouldDrop.Packets), quota, addresses)
	}
	return table
}
