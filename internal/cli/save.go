package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
)

type savedJSON struct {
	File    string `json:"file"`
	Old     string `json:"old_file,omitzero"`
	Limits  int    `json:"limits"`
	Changed bool   `json:"changed"`
}

func (a *app) saveCommand() *cobra.Command {
	file := serviceConfig
	cmd := &cobra.Command{
		Use:   "save",
		Short: "Keep the limits over a reboot",
		Long: `Write the limits that stay to the service's config file, in one step. What the file held is kept
beside it, with .old added to its name. Limits that come from labels or pods are left to those.`,
		Example: `  nettb save
  systemctl enable --now nettb`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if file == "-" {
				return usagef("save writes a file: to print the limits, use `nettb export`")
			}
			saved, err := a.save(cmd.Context(), file)
			if err != nil {
				return err
			}
			return a.printSaved(saved)
		},
	}
	addFileFlag(cmd, &file, "the config `FILE` to write")
	return cmd
}

func (a *app) save(ctx context.Context, file string) (saved savedJSON, err error) {
	limits, err := a.loader().Status(ctx)
	if err != nil {
		return saved, err
	}
	entries, err := a.entriesOf(slices.DeleteFunc(limits, func(limit loader.Status) bool {
		return !limit.IsUnreadable && !limit.Edited && limit.Source.Origin != loader.FromSet && limit.Source.Origin != loader.FromFile
	}))
	if err != nil {
		return saved, errors.Join(err, fmt.Errorf("%s stays as it was; `nettb export` prints the other limits", file))
	}
	a.warnOfMore(ctx, entries)
	var text bytes.Buffer
	if saved.File, err = filepath.Abs(file); err == nil {
		err = config.Write(&text, entries)
	}
	if saved.Limits = len(entries); err == nil {
		err = saved.replace(text.Bytes())
	}
	if err != nil {
		return saved, fmt.Errorf("save the limits: %w", err)
	}
	return saved, nil
}

// replace writes through a link, and leaves the earlier .old alone if nothing changes.
func (s *savedJSON) replace(text []byte) error {
	path, err := filepath.EvalSymlinks(s.File)
	if errors.Is(err, os.ErrNotExist) {
		s.Changed = true
		return errors.Join(os.MkdirAll(filepath.Dir(s.File), 0o755), renameio.WriteFile(s.File, text, 0o644))
	}
	info, unread := os.Stat(s.File)
	if err = cmp.Or(err, unread); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one with -f", s.File)
	}
	old, err := os.ReadFile(path)
	if err != nil || bytes.Equal(old, text) {
		return err
	}
	s.Old, s.Changed = s.File+".old", true
	if err := renameio.WriteFile(s.Old, old, info.Mode().Perm()); err != nil {
		return err
	}
	return renameio.WriteFile(path, text, info.Mode().Perm())
}

func (a *app) printSaved(saved savedJSON) error {
	switch count := display.Plural(saved.Limits, "limit"); {
	case a.json:
		return a.printJSON(saved)
	case !saved.Changed:
		a.printf("%s already has the %s.", saved.File, count)
	case saved.Old != "":
		a.printf("Saved %s in %s. What it held is in %s.", count, saved.File, saved.Old)
	default:
		a.printf("Saved %s in %s.", count, saved.File)
	}
	if isServed := serve.IsServing(a.loader(), loader.Source{Origin: loader.FromFile, File: saved.File}); isServed && saved.Changed {
		a.printf("The service goes by the old file until `systemctl reload nettb`, or the next boot.")
	} else if !isServed && saved.File == serviceConfig {
		a.printf("The service sets them at boot: `systemctl enable --now nettb`.")
	}
	return nil
}
