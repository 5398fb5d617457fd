package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func connectLate(t *testing.T, ns *lab.Namespace, name string) *lab.End {
	t.Helper()
	end, _, err := lab.Connect(ns, name, labtest.Namespace(t), "eth0", 9, lab.Options{Silent: true})
	require.NoError(t, err)
	return end
}

func renameLink(t *testing.T, end *lab.End, name string) {
	t.Helper()
	require.NoError(t, end.Netlink.LinkSetDown(end.Link()))
	require.NoError(t, end.Netlink.LinkSetName(end.Link(), name))
}

// blockShaping gives the interface a root qdisc that is not nettb's.
func blockShaping(t *testing.T, end *lab.End) {
	t.Helper()
	attrs := netlink.QdiscAttrs{LinkIndex: end.Index, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT}
	require.NoError(t, end.Netlink.QdiscAdd(netlink.NewHtb(attrs)))
}

func TestServeLimitsALateOrRecreatedInterface(t *testing.T) {
	t.Parallel()
	ns := labtest.Namespace(t)
	nettb := serveRunner(t, ns)
	servetest.Serve(t, nettb, "--config", configFile(t, "{target: late0, "+servedPolicer+"}"))
	defer servetest.AssertEventsLed(t, time.Now())
	for range 3 {
		servetest.AwaitLimits(t, nettb, "late0 egress file pending 1mbit")
		late := connectLate(t, ns, "late0")
		servetest.AwaitLimits(t, nettb, "late0 egress file enforced 1mbit")
		assertServedLimitHolds(t, nettb, late)
		require.NoError(t, ns.Netlink.LinkDel(late.Link()))
	}
}

func TestServeFollowsAPattern(t *testing.T) {
	t.Parallel()
	ns := labtest.Namespace(t)
	nettb := serveRunner(t, ns)
	servetest.Serve(t, nettb, "--config", configFile(t, `{target: "wg*", rate: 1mbit}`, "{target: wg1, rate: 2mbit}"))
	first, other := connectLate(t, ns, "wg0"), connectLate(t, ns, "other0")
	connectLate(t, ns, "wg1")
	servetest.AwaitLimits(t, nettb, "wg0 egress file enforced 1mbit", "wg1 egress file enforced 2mbit")

	renameLink(t, first, "other1")
	renameLink(t, other, "wg2")
	servetest.AwaitLimits(t, nettb, "wg1 egress file enforced 2mbit", "wg2 egress file enforced 1mbit")
}

func TestServeRecoversFromLostNetlinkMessages(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t)
	ns := n.Sender.Namespace
	nettb := serveRunner(t, ns)
	service := servetest.Serve(t, nettb, "--config", configFile(t, "{target: late0, rate: 1mbit}"))
	subscription := func() (drops int, isListed bool) {
		table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/netlink", service.Pid()))
		require.NoError(t, err)
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); fields[3] == "00000001" {
				drops, err = strconv.Atoi(fields[8])
				return drops, err == nil
			}
		}
		return 0, false
	}
	servetest.Await(t, "the subscription", func() bool { _, isListed := subscription(); return isListed })

	service.Signal(syscall.SIGSTOP)
	servetest.Await(t, "the socket to overflow", func() bool {
		for i := range 100 {
			require.NoError(t, ns.Netlink.LinkSetMTU(n.Sender.Link(), 1400+i))
		}
		drops, _ := subscription()
		return drops > 0
	})
	connectLate(t, ns, "late0")
	service.Signal(syscall.SIGCONT)
	servetest.AwaitLimits(t, nettb, "late0 egress file enforced 1mbit")
	service.AwaitLog("missed some changes", 1)
}

func TestServeFindsALateInterfaceOfAnotherNamespace(t *testing.T) {
	t.Parallel()
	other := labtest.Namespace(t)
	holder := servetest.Serve(t, serveRunner(t, other), "--listen", "127.0.0.1:0")
	nettb, target := serveRunner(t, labtest.Namespace(t)), fmt.Sprintf("pid:%d/late0", holder.Pid())
	servetest.Serve(t, nettb, "--config", configFile(t, fmt.Sprintf("{target: %q, rate: 1mbit}", target)))
	servetest.AwaitLimits(t, nettb, target+" egress file pending 1mbit")
	connectLate(t, other, "late0")
	servetest.AwaitLimits(t, nettb, target+" egress file enforced 1mbit")
}

func TestServeFollowsARecreatedCgroup(t *testing.T) {
	t.Parallel()
	root, err := cgroup.Root()
	require.NoError(t, err)
	slice, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	folder, path := filepath.Join(slice, "job.service"), "/"+filepath.Base(slice)+"/job.service"
	t.Cleanup(func() { assert.NoError(t, errors.Join(os.Remove(folder), os.Remove(slice))) })

	nettb := serveRunner(t, labtest.Pair(t).Sender.Namespace)
	nettb.Must("set", "lo", "--rule", "job", "--cgroup", path, "--rate", "1mbit")
	servetest.Serve(t, nettb, "--config", configFile(t, "{target: eth0, rules: [{name: job, cgroup: "+path+", rate: 1mbit}]}"))
	servetest.AwaitLimits(t, nettb, "eth0 egress file pending 0mbit", "lo egress set pending 0mbit")
	defer servetest.AssertEventsLed(t, time.Now())
	for range 5 {
		_ = os.Remove(folder)
		require.NoError(t, os.Mkdir(folder, 0o755))
		servetest.AwaitLimits(t, nettb, "eth0 egress file enforced 0mbit", "lo egress set enforced 0mbit")
	}
}
