package serve

import (
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/service/refusal"
	"github.com/nettb/nettb/loader"
)

// RestoresWithin is how long a limit can be away before the service puts it back.
const RestoresWithin = longestRest

// IsServing reports whether a running service keeps the limits of a source in force.
func IsServing(l *loader.Loader, source loader.Source) bool {
	return state.Dir(l.StateDir()).IsHeld(source.Presence())
}

// announce makes IsServing hold for the service's sources, until withdraw or the end of the process.
func (s *service) announce() (withdraw func()) {
	var sources []loader.Source
	if s.File != nil {
		sources = append(sources, *sourceOf(s.File))
	}
	if s.Platform != nil {
		sources = append(sources, loader.Source{Origin: s.Platform.Origin()})
	}
	var releases []func()
	keep := func(release func(), err error) {
		if s.journal.report(err); err == nil {
			releases = append(releases, release)
		}
	}
	for _, source := range sources {
		keep(state.Dir(s.Loader.StateDir()).Hold(source.Presence()))
	}
	keep(state.Dir(s.Loader.StateDir()).Hold(servicePresence))
	if s.File != nil {
		keep(refusal.Keep(s.Loader, loader.FromFile))
	}
	return func() {
		for _, release := range releases {
			release()
		}
	}
}
