package cli

import (
	"os"
	"regexp"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheChangelogStartsWithThisRelease(t *testing.T) {
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	require.NoError(t, err)
	assert.Equal(t, "## "+release, regexp.MustCompile(`(?m)^## \S+`).FindString(string(changelog)))
}

func TestTheCommitIsFoundInEachKindOfBuild(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}
	for _, build := range []struct {
		module   string
		settings []debug.BuildSetting
		want     string
	}{
		{"v0.3.0", []debug.BuildSetting{revision, {Key: "vcs.modified", Value: "false"}}, "0123456789ab"},
		{"v0.3.0+dirty", []debug.BuildSetting{revision, {Key: "vcs.modified", Value: "true"}}, "0123456789ab-dirty"},
		{"v0.0.0-20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v0.3.1-0.20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v0.3.0", nil, ""},
		{"(devel)", nil, ""},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: build.module}, Settings: build.settings}
		assert.Equal(t, build.want, recordedCommit(info), build.module)
	}
}
