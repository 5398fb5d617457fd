package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/bpf"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			built := struct {
				Version  string `json:"version"`
				Program  string `json:"program"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{currentVersion(), bpf.Build(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if a.json {
				return a.printJSON(built)
			}
			a.printf("nettb %s (kernel program %s, %s, %s)", built.Version, built.Program, built.Go, built.Platform)
			return nil
		},
	}
}

// unreleased is what the Makefile also calls a build that no tag describes.
const unreleased = "0.0.0-dev"

// currentVersion is the linker's, or else the one that the go command works out from the module's
// tag or commit. A copy of the source that is no checkout has neither.
func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && strings.HasPrefix(info.Main.Version, "v") {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return cmp.Or(version, unreleased)
}
