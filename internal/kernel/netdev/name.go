package netdev

import "path/filepath"

// OwnNamespaceName returns the path by which `ip netns` or Docker names this process's network
// namespace, or nothing if neither does.
func OwnNamespaceName() string {
	own := inodeOf("/proc/self/ns/net")
	for _, dir := range []string{namedDir, dockerDir} {
		paths, _ := filepath.Glob(dir + "/*") // fails only for a bad pattern
		for _, path := range paths {
			// Docker names the host's namespace too.
			if inodeOf(path) == own && path != dockerDir+"/default" {
				return path
			}
		}
	}
	return ""
}
