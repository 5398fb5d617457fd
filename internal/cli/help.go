package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
)

// lineInParagraph matches a line break between two lines that are not indented.
var lineInParagraph = regexp.MustCompile(`(\S)\n(\S)`)

// fitHelp wraps the help of every command to the terminal.
func (a *app) fitHelp(root *cobra.Command) {
	width := display.Width(a.stdout)
	if width == 0 {
		return
	}
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", fmt.Sprint(".FlagUsagesWrapped ", width)))
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		text := lineInParagraph.ReplaceAllString(cmp.Or(cmd.Long, cmd.Short), "$1 $2")
		for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
			writeWrapped(a.stdout, line, 0)
		}
		fmt.Fprint(a.stdout, "\n", cmd.UsageString())
	})
}
