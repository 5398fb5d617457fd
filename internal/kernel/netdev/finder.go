package netdev

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/nettb/nettb/policy"
)

// The folders in which `ip netns` and Docker name their namespaces.
const namedDir, dockerDir = "/run/netns", "/run/docker/netns"

// ErrUnreachable means that no path leads to a namespace: it is gone, or hidden from this process.
var ErrUnreachable = errors.New("its network namespace is gone or out of reach")

// IsMissing reports whether an error says that an interface, or its namespace, cannot be found.
func IsMissing(err error) bool { return errors.Is(err, ErrNoDevice) || errors.Is(err, ErrUnreachable) }

// Finder opens namespaces, each once. It keeps them alive until Close, so it lasts one operation.
// Goroutines may share it.
type Finder struct {
	Own *Namespace

	mu    sync.Mutex
	open  map[uint64]*Namespace // by cookie
	paths []string              // one to each namespace in sight
}

// NewFinder returns a finder that takes the calling thread's namespace for the caller's own.
func NewFinder() (*Finder, error) {
	own, err := openNamespace(ownPath)
	if err != nil {
		return nil, err
	}
	own.Path = ""
	return &Finder{Own: own, open: map[uint64]*Namespace{own.Cookie: own}}, nil
}

// Close lets go of every namespace.
func (f *Finder) Close() {
	for _, ns := range f.open {
		_ = ns.file.Close()
	}
}

// Open opens the namespace at a path.
func (f *Finder) Open(path string) (*Namespace, error) {
	ns, err := openNamespace(path)
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.open[ns.Cookie]; known != nil {
		return known, ns.file.Close()
	}
	f.open[ns.Cookie] = ns
	return ns, nil
}

// OpenFor opens the namespace that an interface target names.
func (f *Finder) OpenFor(target policy.Target) (*Namespace, error) {
	switch target.Kind {
	case policy.Netns:
		return f.Open(pathOfNamed(target.Owner))
	case policy.Pid:
		return f.Open(filepath.Join("/proc", target.Owner, "ns/net"))
	default:
		return f.Own, nil
	}
}

// pathOfNamed prefers the namespace of `ip netns` to one of Docker's with the same name.
func pathOfNamed(name string) string {
	named, ofDocker := filepath.Join(namedDir, name), filepath.Join(dockerDir, name)
	if inodeOf(named) == 0 && inodeOf(ofDocker) != 0 {
		return ofDocker
	}
	return named
}

// TargetFor names an interface of the namespace as the caller would.
func (ns *Namespace) TargetFor(name string) (policy.Target, bool) {
	if ns.IsOwn() {
		return policy.Target{Interface: name}, true
	}
	if dir, owner := filepath.Split(ns.Path); strings.HasSuffix(dir, namedDir+"/") || strings.HasSuffix(dir, dockerDir+"/") {
		return policy.Target{Kind: policy.Netns, Owner: owner, Interface: name}, true
	}
	pid, ok := strings.CutSuffix(strings.TrimPrefix(ns.Path, "/proc/"), "/ns/net")
	return policy.Target{Kind: policy.Pid, Owner: pid, Interface: name}, ok
}

// IsMachines reports whether the namespace is that of the first process, or may be. Each has files of
// its own in /proc, and those can be seen without the right to open that process's namespace.
func (ns *Namespace) IsMachines() bool {
	var own uint64
	err := ns.Do(func() error { own = inodeOf("/proc/thread-self/net/dev"); return nil })
	first := inodeOf("/proc/1/net/dev")
	return err != nil || first == 0 || first == own
}

// GivenName returns what `ip netns` calls the namespace, if anything.
func (ns *Namespace) GivenName() (string, bool) {
	entries, _ := os.ReadDir(namedDir)
	for _, entry := range entries {
		if inodeOf(filepath.Join(namedDir, entry.Name())) == ns.Inode {
			return entry.Name(), true
		}
	}
	return "", false
}

// UniqueName tells the namespace from every other, also of another boot, where cookies start anew.
func (ns *Namespace) UniqueName() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the cookie must do
	return fmt.Sprintf("%d-%08x", ns.Cookie, crc32.ChecksumIEEE(boot))
}

// Find opens a namespace again: where it was, or else wherever it is now.
func (f *Finder) Find(id NamespaceID) (*Namespace, error) {
	f.mu.Lock()
	known := f.open[id.Cookie]
	f.mu.Unlock()
	if known != nil {
		return known, nil
	}
	if ns, err := f.findAmong(id, []string{id.Path}); !errors.Is(err, ErrUnreachable) {
		return ns, err
	}
	return f.findAmong(id, f.inSight())
}

func (f *Finder) findAmong(id NamespaceID, paths []string) (*Namespace, error) {
	for _, path := range paths {
		if inode := inodeOf(path); inode == 0 || id.Inode != 0 && inode != id.Inode {
			continue
		}
		switch ns, err := f.Open(path); {
		case errors.Is(err, os.ErrPermission):
			return nil, err
		case err == nil && ns.Cookie == id.Cookie:
			return ns, nil
		}
	}
	return nil, ErrUnreachable
}

func (f *Finder) inSight() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.paths != nil {
		return f.paths
	}
	named, _ := filepath.Glob(namedDir + "/*")
	ofProcesses, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	ofDocker, _ := filepath.Glob(dockerDir + "/*")
	seen := map[uint64]bool{0: true}
	for _, path := range slices.Concat(named, ofProcesses, ofDocker) {
		if inode := inodeOf(path); !seen[inode] {
			seen[inode] = true
			f.paths = append(f.paths, path)
		}
	}
	return f.paths
}
