package servetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// RemoveCgroups removes the cgroups of that name, and all below them, from every hierarchy.
func RemoveCgroups(t *testing.T, name string) {
	var folders []string
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path+"/", "/"+name+"/") {
			folders = append(folders, path)
		}
		return nil
	})
	for _, folder := range slices.Backward(folders) {
		Await(t, "the last process to leave "+folder, func() bool { return os.RemoveAll(folder) == nil })
	}
}
