package cgroup

import (
	"os"
	"path"
	"slices"
	"strings"
)

var unitKinds = []string{".service", ".slice", ".scope", ".socket", ".mount", ".swap"}

// resolve leads from the bare name of a systemd unit to its cgroup. Any other path stays as it is.
// Only slices are searched: below those, a user or a service can give a cgroup any name.
func resolve(root, given string) string {
	name := strings.TrimPrefix(given, "/")
	if strings.Contains(name, "/") || !slices.Contains(unitKinds, path.Ext(name)) {
		return given
	}
	for left := []string{"/"}; len(left) > 0; left = left[1:] {
		entries, _ := os.ReadDir(path.Join(root, left[0])) // it may just have gone
		for _, entry := range entries {
			// systemd puts an underscore before a name that the kernel might use for a file.
			switch found := path.Join(left[0], entry.Name()); {
			case !entry.IsDir():
			case entry.Name() == name || entry.Name() == "_"+name:
				return found
			case path.Ext(found) == ".slice":
				left = append(left, found)
			}
		}
	}
	return given
}
