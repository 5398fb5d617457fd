package loader

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// A report is the service's present word for this long.
	reportKept = 3 * time.Second
	// A queue in the modem is noted for this long after it was last seen.
	crowdingKept = time.Minute
)

// addLine takes in what the service has lately reported of the line.
func (s *Status) addLine(report maps.LineReport) {
	now := maps.Now()
	if report.At == 0 || now-report.At > reportKept {
		return
	}
	if s.Line = report; report.Fault != "" {
		s.Notes = append(s.Notes, report.Fault)
	}
	crowded, rate := report.Crowded, s.Limit.Shared.Rate
	if crowded.At == 0 || now-crowded.At > crowdingKept {
		return
	}
	const roundTo = 10_000
	carried := policy.Rate{PerSecond: max(crowded.BitsPerSecond/roundTo, 1) * roundTo}
	advice := "lower the rate, or set it to auto"
	if rate.Follows() {
		advice = "lower the rate's first bound"
	} else if rate.IsZero() {
		advice = "set the rate to auto"
	}
	s.Notes = append(s.Notes, fmt.Sprintf("the queue has moved to the modem: in the last minute it was %s long, and the line carried %s; %s",
		crowded.Delay.Round(time.Millisecond), carried, advice))
}

// withLatency reads the round trips of a revision, if it has any.
func (l *Loader) withLatency(limit Status, rev *record.Revision, read func(*maps.Latency) error) error {
	latency, err := part.OpenLatency(l.store.PinsOf(record.ID(limit.ID)), rev)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer latency.Close()
	return read(latency)
}

func (l *Loader) addPaths(limit Status, rev *record.Revision, flows []maps.Flow) error {
	return l.withLatency(limit, rev, func(latency *maps.Latency) error { return latency.AddPaths(flows, arrives(rev)) })
}

// Retransmits counts the TCP segments that have come again or late in the limit's direction, since
// it began to measure round trips.
func (l *Loader) Retransmits(limit Status) (count uint64, err error) {
	if limit.report == nil {
		return 0, nil
	}
	rev := limit.report.Revision
	err = l.withLatency(limit, rev, func(latency *maps.Latency) error {
		totals, err := latency.Totals()
		if count = totals.LeavingResent; arrives(rev) {
			count = totals.ArrivingResent
		}
		return err
	})
	return count, err
}
