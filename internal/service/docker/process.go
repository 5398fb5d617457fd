package docker

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// process is what the engine says is the id of a container's first process.
type process int

func (p process) file(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

// checkIsOf makes sure that the process is the container's. An engine behind a forwarded socket,
// or in a virtual machine, gives ids that mean some other process here. Engines name a container's
// cgroup after its id, and also the folder that its /etc/hostname is mounted from.
func (p process) checkIsOf(sandbox loader.Sandbox) error {
	const wayOut = "run nettb on the engine's host, and in its PID namespace"
	for _, name := range []string{"cgroup", "mountinfo"} {
		text, err := os.ReadFile(p.file(name))
		switch {
		case errors.Is(err, os.ErrPermission):
			return fmt.Errorf("container:%s: %w; run as root", sandbox.Name, err)
		case err != nil:
			return fmt.Errorf("container:%s %w on this host, which has no process %d; %s", sandbox.Name, loader.ErrStopped, p, wayOut)
		case strings.Contains(string(text), sandbox.ID):
			return nil
		}
	}
	return fmt.Errorf("container:%s is not on this host, whose process %d is something else; %s", sandbox.Name, p, wayOut)
}

var wholeID = regexp.MustCompile(`\b[0-9a-f]{64}\b`)

// containerID is the id that the process's cgroup is named after, or "".
func (p process) containerID() string {
	text, _ := os.ReadFile(p.file("cgroup"))
	if ids := wholeID.FindAllString(string(text), -1); ids != nil {
		return ids[len(ids)-1]
	}
	return ""
}

func (p process) sharesNetworkWith(pid string) bool {
	own, err := os.Readlink(p.file("ns/net"))
	other, _ := os.Readlink("/proc/" + pid + "/ns/net")
	return err == nil && own == other
}

// cgroup returns the process's path in the version 2 hierarchy, or "" if it has none of its own.
func (p process) cgroup() string {
	text, _ := os.ReadFile(p.file("cgroup"))
	for line := range strings.Lines(string(text)) {
		if path, ok := strings.CutPrefix(strings.TrimSpace(line), "0::"); ok && path != "/" {
			return path
		}
	}
	return ""
}

func onHostNetwork(name string, main process) error {
	const cause = "container:%s is on the host's network, so its limit would be the host's; "
	cgroup := main.cgroup()
	if cgroup == "" {
		return refusal(cause+"give it a network of its own, as it has no cgroup v2 to match", name)
	}
	return refusal(cause+"cap what it sends with: nettb set %s --rule %s --cgroup %s --rate RATE", name, defaultInterface(), name, cgroup)
}

// defaultInterface names the interface of the default route, or a word to be filled in.
func defaultInterface() string {
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	for _, route := range routes {
		if route.Dst != nil && route.Dst.IP.IsUnspecified() {
			if link, err := netlink.LinkByIndex(route.LinkIndex); err == nil {
				return link.Attrs().Name
			}
		}
	}
	return "INTERFACE"
}

// refusal is the error for a container that is the wrong thing to limit.
func refusal(format string, args ...any) error {
	return &policy.InvalidError{Key: "target", Err: fmt.Errorf(format, args...)}
}
