package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that nettb can work here",
		Long: `Try what nettb needs of this machine, and say how to mend what is missing. The kernel is tried in a
scratch network namespace, and nothing is changed. The exit status is 1 if nettb cannot work.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checks := doctor.Run(cmd.Context(), a.loader())
			isOK := !slices.ContainsFunc(checks, func(check doctor.Check) bool { return check.Result == doctor.Failed })
			if err := a.printChecks(checks, isOK); err != nil || isOK {
				return err
			}
			return errors.New("cannot work here; each failed check says what to do")
		},
	}
}

func (a *app) printChecks(checks []doctor.Check, isOK bool) error {
	if a.json {
		return a.printJSON(struct {
			OK     bool           `json:"ok"`
			Checks []doctor.Check `json:"checks"`
		}{isOK, checks})
	}
	styles := map[doctor.Result]display.Style{doctor.OK: display.Green, doctor.Warning: display.Yellow, doctor.Failed: display.Red}
	table := display.Table{Columns: make([]display.Column, 3)}
	for _, check := range checks {
		result := display.Cell{Text: string(check.Result), Style: styles[check.Result]}
		table.AddCells(result, display.Cell{Text: check.Name}, display.Cell{Text: check.Detail})
	}
	return table.Write(a.stdout)
}
