package serve

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/service/docker"
)

func TestAContainerThatAsksForTooMuchIsLimitedWithOneWarning(t *testing.T) {
	var log strings.Builder
	s := service{journal: journal{log: slog.New(slog.NewTextHandler(&log, nil))}}
	s.Platform = Containers{}
	web := docker.Container{Name: "web", Labels: map[string]string{"nettb.rate": "1gbit", "nettb.queue": "1s"}}
	for range 3 {
		assert.Len(t, s.requestsFor(workloadOf(web)), 1)
		s.journal.endRound()
	}
	assert.Equal(t, 1, strings.Count(log.String(), "container:web: label nettb.queue 1s is lowered to 64MB"), log.String())
}
