package labtest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/lab"
)

// Traces are all that a limit can leave on an interface and in a state folder.
type Traces struct {
	// Qdiscs read like "htb 7462:0", the root one first.
	Qdiscs           []string
	Classes, Filters int
	// Programs counts those attached with tcx.
	Programs    int
	QueueLength int
	// Detours are the devices that nettb makes for downloads, of the whole namespace.
	Detours []string
	// Files are the records and the pins, and the pins' folders.
	Files []string
}

// Snapshot asks the kernel, and not nettb, what is on an interface and in a state folder.
func Snapshot(tb testing.TB, end *lab.End, stateDir string) Traces {
	tb.Helper()
	device, err := end.Netlink.LinkByIndex(end.Index)
	require.NoError(tb, err)
	traces := Traces{QueueLength: device.Attrs().TxQLen, Programs: tcxPrograms(tb, end), Files: stateFiles(tb, stateDir)}
	qdiscs, err := netdev.Dump(func() ([]netlink.Qdisc, error) { return end.Netlink.QdiscList(device) })
	require.NoError(tb, err)
	for _, qdisc := range qdiscs {
		traces.Qdiscs = append(traces.Qdiscs, qdisc.Type()+" "+netlink.HandleStr(qdisc.Attrs().Handle))
	}
	links, err := netdev.Dump(end.Netlink.LinkList)
	require.NoError(tb, err)
	for _, link := range links {
		if link.Type() == "ifb" || (netdev.Device{Link: link}).IsDetour() {
			traces.Detours = append(traces.Detours, link.Attrs().Name)
		}
	}
	classes, err := end.Netlink.ClassList(device, 0)
	require.NoError(tb, err)
	traces.Classes = len(classes)
	for _, parent := range []uint32{netlink.HANDLE_MIN_EGRESS, netlink.HANDLE_MIN_INGRESS} {
		filters, err := end.Netlink.FilterList(device, parent)
		require.NoError(tb, err)
		traces.Filters += len(filters)
	}
	return traces
}

func tcxPrograms(tb testing.TB, end *lab.End) (count int) {
	for _, side := range []ebpf.AttachType{ebpf.AttachTCXEgress, ebpf.AttachTCXIngress} {
		err := end.Do(func() error {
			result, err := link.QueryPrograms(link.QueryOptions{Target: end.Index, Attach: side})
			if err == nil {
				count += len(result.Programs)
			}
			return err
		})
		if !errors.Is(err, unix.EINVAL) { // a kernel without tcx
			require.NoError(tb, err)
		}
	}
	return count
}

func stateFiles(tb testing.TB, stateDir string) (files []string) {
	require.NoError(tb, fs.WalkDir(os.DirFS(stateDir), ".", func(path string, _ fs.DirEntry, err error) error {
		// The kernel may put files that end in .debug into a new bpffs.
		if filepath.Dir(path) != "." && !strings.HasSuffix(path, ".debug") {
			files = append(files, path)
		}
		return err
	}))
	return files
}
