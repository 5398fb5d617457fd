package cli

import (
	"runtime"
	"runtime/debug"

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

// currentVersion is the linker's, or else the one that `go install` records.
func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
