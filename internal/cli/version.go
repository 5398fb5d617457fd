package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/bpf"
)

// release is the number of the first entry in CHANGELOG.md. The Makefile reads it from this line.
const release = "0.3.0"

// commit is set by the linker.
var commit string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the release number and the commit",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			built := struct {
				Version  string `json:"version"`
				Commit   string `json:"commit,omitempty"`
				Program  string `json:"program"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{currentVersion(), currentCommit(), bpf.Build(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if a.json {
				return a.printJSON(built)
			}
			a.printf("nettb %s (commit %s, kernel program %s, %s, %s)",
				built.Version, cmp.Or(built.Commit, "unknown"), built.Program, built.Go, built.Platform)
			return nil
		},
	}
}

// currentVersion is the release number, unless a packager has given the linker another.
func currentVersion() string { return cmp.Or(version, release) }

// currentCommit is the linker's, or else the one that the go command has recorded.
func currentCommit() string {
	if info, ok := debug.ReadBuildInfo(); ok && commit == "" {
		return recordedCommit(info)
	}
	return commit
}

// pseudoVersion matches the end of a module version that names a commit: its time and its hash.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

// recordedCommit finds the commit of a build in a clone, or of `go install MODULE@COMMIT`. It is empty
// for a module that was fetched by its tag, and for a copy of the source that is no clone.
func recordedCommit(info *debug.BuildInfo) string {
	var hash, dirty string
	if match := pseudoVersion.FindStringSubmatch(info.Main.Version); match != nil {
		hash = match[1]
	}
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			hash = fmt.Sprintf("%.12s", setting.Value)
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "-dirty"
		}
	}
	if hash == "" {
		return ""
	}
	return hash + dirty
}
