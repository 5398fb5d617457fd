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
		a.printDescription(cmd)
		fmt.Fprint(a.stdout, "\n", cmd.UsageString())
	})
}

func (a *app) printDescription(cmd *cobra.Command) {
	text := strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short))
	if display.Width(a.stdout) > 0 {
		text = lineInParagraph.ReplaceAllString(text, "$1 $2")
	}
	for line := range strings.SplitSeq(text, "\n") {
		writeWrapped(a.stdout, line, 0)
	}
}
