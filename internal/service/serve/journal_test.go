package serve

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAFaultIsLoggedOnceForAsLongAsItLasts(t *testing.T) {
	var log strings.Builder
	j := journal{log: slog.New(slog.NewTextHandler(&log, nil))}
	round := func(faults ...error) (lines int) {
		log.Reset()
		for _, fault := range faults {
			j.report(fault)
		}
		j.endRound()
		return strings.Count(log.String(), "\n")
	}
	first, second := errors.New("first"), errors.New("second")
	assert.Equal(t, 1, round(first, nil, first))
	assert.Equal(t, 1, round(first, second))
	assert.Equal(t, 0, round(second))
	assert.Equal(t, 1, round(first, second), "a fault that comes back is new")
	j.forget()
	assert.Equal(t, 2, round(first, second))
}
