package budget

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

const (
	ledgerStep = 100 * time.Millisecond
	// summaryGap times the number of parts is the least time between summaries, as every node reads each one.
	summaryGap = 5 * time.Millisecond
	// A node whose part is not in the summary for reporterPatience, beyond two such gaps, becomes the reporter.
	reporterPatience = 1500 * time.Millisecond
)

// summary is all parts of a total at one moment. It is stored, as version v1 of the resource budgets.
type summary struct {
	Reporter string `json:"reporter"`
	// Parts is nil until a reporter has listed them.
	Parts []Part `json:"parts,omitzero"`
	// Used adds up the parts' counts, for people.
	Used uint64 `json:"used"`
}

// apiLedger is the ledger in the API server. If every node watched all parts, the server's work would
// grow with the square of their number. So one node, the reporter, watches them and writes the
// summary, and all watch that. Any node may take that job from one that does not do it.
type apiLedger struct {
	api
	node    string
	summary watch[summary]

	mutex sync.Mutex
	// own is the version of the node's part, as the server last said it to the node itself. It is nil while that is in doubt.
	own *string
	// accepted are the parts of the last summary that had that version.
	accepted []Part
}

func newLedger(a api, node string) *apiLedger {
	return &apiLedger{api: a, node: node, summary: newWatch[summary](a, summaryResource, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", a.summaryName()).String()
	})}
}

// latest returns an empty summary if there is none.
func (l *apiLedger) latest() (_ *object[summary], isListed bool) {
	found, isListed := l.summary.objects()
	return append(found, new(object[summary]))[0], isListed
}

// accept takes a summary only if it has the node's last write, as another reporter's may be older than the one before.
func (l *apiLedger) accept(s summary) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	version := ""
	if i := slices.IndexFunc(s.Parts, func(part Part) bool { return part.Node == l.node }); i >= 0 {
		version = s.Parts[i].Version
	}
	if s.Parts == nil || l.own == nil || *l.own != version {
		return false
	}
	l.accepted = s.Parts
	return true
}

func (l *apiLedger) parts() (_ []Part, isListed bool) {
	latest, _ := l.latest()
	l.accept(latest.Spec)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.accepted), l.accepted != nil
}

func (l *apiLedger) isReporter() bool {
	latest, _ := l.latest()
	return latest.Spec.Reporter == l.node
}

// learnOwn holds the lock over a request that returns the version of the node's part, so that two answers cannot cross.
func (l *apiLedger) learnOwn(request func() (string, error)) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	version, err := request()
	if l.own = &version; err != nil {
		l.own = nil
	}
	return err
}

func (l *apiLedger) put(ctx context.Context, part Part) error {
	version := part.Version
	part.Version = ""
	request := func() (string, error) { return put(ctx, l.api, partResource, l.partName(part.Node), version, part) }
	if part.Node == l.node {
		return l.learnOwn(request)
	}
	_, err := request()
	return err
}

func (l *apiLedger) remove(ctx context.Context, part Part) error {
	return l.delete(ctx, partResource, l.partName(part.Node), part.Version)
}

// run keeps the summary coming until ctx ends.
func (l *apiLedger) run(ctx context.Context, failed func(error)) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { l.summary.reflector.RunWithContext(ctx) })
	var version string
	var heard, asked time.Time
	for ; ctx.Err() == nil; pause(ctx, ledgerStep) {
		var err error
		latest, isListed := l.latest()
		patience := reporterPatience + 2*gapFor(latest.Spec.Parts)
		if latest.ResourceVersion != version {
			version, heard = latest.ResourceVersion, time.Now()
		}
		switch {
		case l.accept(latest.Spec):
			heard, asked = time.Now(), time.Now()
		case time.Since(asked) > patience/2:
			// Another node may have changed the part, or a write may have arrived although it failed.
			asked, err = time.Now(), l.learnOwn(func() (string, error) { return l.partVersion(ctx, l.node) })
		case isListed && (version == "" || time.Since(heard) > patience) && time.Since(heard) > ledgerStep*5:
			taken := latest.Spec
			taken.Reporter, heard = l.node, time.Now()
			_, err = put(ctx, l.api, summaryResource, l.summaryName(), version, taken)
		}
		failed(unlessOvertaken(err))
	}
}

func gapFor(parts []Part) time.Duration { return time.Duration(len(parts)) * summaryGap }

func unlessOvertaken(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// report writes the summary whenever the node is the reporter, until ctx ends.
func (l *apiLedger) report(ctx context.Context, failed func(error)) {
	for ; ctx.Err() == nil; pause(ctx, ledgerStep) {
		if l.isReporter() {
			l.reportWhileReporter(ctx, failed)
		}
	}
}

func (l *apiLedger) reportWhileReporter(ctx context.Context, failed func(error)) {
	all := newWatch[Part](l.api, partResource, func(options *metav1.ListOptions) { options.LabelSelector = l.labels().String() })
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() { all.reflector.RunWithContext(ctx) })
	for ; ctx.Err() == nil; pause(ctx, ledgerStep) {
		latest, _ := l.latest()
		if latest.Spec.Reporter != l.node {
			return
		}
		objects, isListed := all.objects()
		next := summaryOf(l.node, objects)
		isSame := slices.EqualFunc(next.Parts, latest.Spec.Parts, func(a, b Part) bool { return a.Version == b.Version })
		if !isListed || isSame && latest.Spec.Parts != nil {
			continue
		}
		if _, err := put(ctx, l.api, summaryResource, l.summaryName(), latest.ResourceVersion, next); unlessOvertaken(err) != nil {
			failed(fmt.Errorf("write the summary: %w", err))
			pause(ctx, retryTime)
		}
		pause(ctx, gapFor(next.Parts))
	}
}

func summaryOf(reporter string, objects []*object[Part]) summary {
	s := summary{Reporter: reporter, Parts: []Part{}}
	for _, stored := range objects {
		part := stored.Spec
		part.Version, part.Written = stored.ResourceVersion, time.Time{}
		s.Parts, s.Used = append(s.Parts, part), s.Used+part.usedAt(time.Now())
	}
	slices.SortFunc(s.Parts, func(a, b Part) int { return strings.Compare(a.Node, b.Node) })
	return s
}
