package cli

import (
	"io"

	"github.com/nettb/nettb/internal/cli/display"
)

// brevity says what a status gives up to fit a screen.
type brevity int

const (
	inFull brevity = iota
	// withoutRepeats has no blank lines, no row for the rate that the heading gives, and no sentence on share-by.
	withoutRepeats
	// withShortMatches also has one line for each rule.
	withShortMatches
)

// printFitted prints as fully as lets the first line stay on a terminal. What cannot fit is printed in full.
func (a *app) printFitted(draw func(*app) error) error {
	a.localTime() // read once for all tries
	for level := inFull; level <= withShortMatches && display.IsTerminal(a.stdout); level++ {
		page, trial := &display.Page{For: a.stdout}, *a
		trial.stdout, trial.brevity = page, level
		if draw(&trial) == nil && page.Fits() {
			_, err := io.Copy(a.stdout, page)
			return err
		}
	}
	return draw(a)
}
