package e2e

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// matched counts the packets that a limit's first rule has taken.
func matched(t *testing.T, nettb *labtest.Runner, limit int) uint64 {
	t.Helper()
	rule := labtest.JSON[statsReport](nettb, "stats").Targets[limit].Rules[0]
	return rule.Passed.Packets + rule.Dropped.Packets
}

func spanOf(from, to time.Time) string {
	return from.Format(time.TimeOnly) + "-" + to.Format(time.TimeOnly)
}

func TestARuleStartsAndEndsOnTimeForAnOpenFlow(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("usage --time-zone Asia/Kathmandu")...)
	zone, err := time.LoadLocation("Asia/Kathmandu")
	require.NoError(t, err)
	from := time.Now().Add(3 * time.Second).Truncate(time.Second).In(zone)
	if labtest.Emulated() {
		from = from.Add(10 * time.Second)
	}
	to := from.Add(time.Second)
	nettb.Must("set", "eth0", "--rule", "now", "--when", spanOf(from, to))
	shown := nettb.Must("status", "--json").Stdout
	labtest.SignalBackground(t, nettb.StateDir, syscall.SIGKILL) // the kernel needs no help

	// Each packet is known to be sent between two readings of the clock.
	var surely, perhaps uint64
	for time.Now().Before(to.Add(200 * time.Millisecond)) {
		before := time.Now()
		sendDatagrams(t, n.Sender, lab.UDP{Count: 1, SourcePort: 4000}, n.Receiver.IPv4, 9)
		if after := time.Now(); !before.Before(from) && after.Before(to) {
			surely++
		} else if !after.Before(from) && before.Before(to) {
			perhaps++
		}
		time.Sleep(10 * time.Millisecond)
	}
	assert.GreaterOrEqual(t, matched(t, nettb, 0), surely)
	assert.LessOrEqual(t, matched(t, nettb, 0), surely+perhaps)
	assert.Contains(t, shown, `"next_change_unix_ms"`)
	assert.Regexp(t, `now +- +from `+from.Format("15:04"), nettb.Must("status").Stdout)
}

func TestReplayGoesByTheTimesOfTheCapture(t *testing.T) {
	nettb := replayer(t)
	nettb.Env = append(nettb.Env, "TZ=Asia/Kathmandu")
	zone, err := time.LoadLocation("Asia/Kathmandu")
	require.NoError(t, err)
	capture, err := os.ReadFile(twentyPackets)
	require.NoError(t, err)
	// The first record's time follows the file's header. There is a packet each 100 ms from that second on.
	start := time.Unix(int64(binary.LittleEndian.Uint32(capture[24:])), 0).In(zone)
	report := labtest.JSON[replayReport](nettb, "replay", twentyPackets, "--mode=police", "--packets",
		"--rule=late", "--when", spanOf(start.Add(time.Second), start.Add(time.Hour)), "--rate=1pps", "--burst=1p")
	passed, _ := report.passed()
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, passed)
}

func TestAUserIsMatchedInBothDirections(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.RouterOut.Namespace)
	for _, direction := range []string{"--egress", "--ingress"} {
		nettb.Must("set", "out0", direction, "--rule", "guests", "--user", "nobody,4242")
	}
	// exchange sends a packet each way, through a socket that a user owns.
	exchange := func(user, port int) {
		var socket *net.UDPConn
		require.NoError(t, n.RouterOut.Do(func() (err error) {
			socket, err = net.ListenUDP("udp", &net.UDPAddr{Port: port})
			return err
		}))
		defer socket.Close()
		raw, err := socket.SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { require.NoError(t, syscall.Fchown(int(fd), user, -1)) }))
		_, err = socket.WriteToUDPAddrPort([]byte("hello"), labtest.Sink(t, n.Receiver).Addr)
		require.NoError(t, err)
		sendDatagrams(t, n.Receiver, lab.UDP{Count: 1}, n.RouterOut.IPv4, uint16(port))
		_, err = socket.Read(make([]byte, 2000))
		require.NoError(t, err)
	}
	exchange(0, 4000)
	exchange(4243, 4001)
	forwarded := labtest.Sink(t, n.Receiver)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 1}, forwarded.Addr.Addr(), forwarded.Addr.Port())
	servetest.Await(t, "a packet with no socket here", func() bool { return forwarded.Count() == 1 })
	assert.Equal(t, []uint64{0, 0}, []uint64{matched(t, nettb, 0), matched(t, nettb, 1)})
	exchange(65534, 4002)
	exchange(4242, 4003)
	assert.Equal(t, []uint64{2, 2}, []uint64{matched(t, nettb, 0), matched(t, nettb, 1)})
	assertRefused(t, nettb.Run(words("set out0 --rule guests --user no-such-user")...), 2, "no-such-user is no user")
}

func TestAUnitIsFoundInItsSlice(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	root, err := cgroup.Root()
	require.NoError(t, err)
	slice, err := os.MkdirTemp(root, "nettb-test-*.slice")
	require.NoError(t, err)
	t.Cleanup(func() { servetest.RemoveCgroups(t, filepath.Base(slice)) })
	unit := filepath.Base(slice) + ".service"
	require.NoError(t, os.MkdirAll(filepath.Join(slice, "delegated.service", unit), 0o755))
	nettb.Must("set", "eth0", "--rule", "web", "--cgroup", unit)
	assert.Equal(t, "pending", onlyStatus(t, nettb).State, "a service cannot pose as another")

	require.NoError(t, os.Mkdir(filepath.Join(slice, unit), 0o755))
	nettb.Must("set", "eth0")
	folder, err := os.Open(filepath.Join(slice, unit))
	require.NoError(t, err)
	defer folder.Close()
	send := exec.Command("bash", "-c", "echo >/dev/udp/"+n.Receiver.IPv4.String()+"/9")
	send.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd())}
	_, err = n.Sender.Output(send)
	require.NoError(t, err)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 1}, n.Receiver.IPv4, 9)
	assert.EqualValues(t, 1, matched(t, nettb, 0))
}

func TestFreeTrafficKeepsToItsPlanAndSpendsNoQuota(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	file := filepath.Join(t.TempDir(), "plans.csv")
	require.NoError(t, os.WriteFile(file, []byte("name,addresses,down,quota\nsam,"+n.Receiver.IPv4.String()+",800kbit,5kB/day\n"), 0o600))
	nettb.Must("set", "eth0", "--mode", "police", "--quota", "8kB/day", "--subscribers", file)
	nettb.Must(words("set eth0 --rule night --dport 873 --free")...)
	passes := func(count int, port uint16) uint64 {
		before := onlyStats(t, nettb).Passed.Packets
		_, err := lab.UDP{Count: count}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, port))
		require.NoError(t, err)
		return onlyStats(t, nettb).Passed.Packets - before
	}
	assert.EqualValues(t, 10, passes(10, 873))
	assert.EqualValues(t, 5, passes(10, 9), "all of the quota was left")
	nettb.Must(words("usage eth0 --set 8kB")...)
	assert.EqualValues(t, 5, passes(5, 873), "though both quotas are used up")
	assert.Less(t, passes(500, 873), uint64(250), "the plan holds")
	assertRefused(t, nettb.Run(words("set eth0 --rule night --quota 1GB/day")...), 2, "--free")
}
