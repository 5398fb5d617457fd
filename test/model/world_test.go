package model

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// spareInterface carries no traffic, and is there for a rule's from.
const spareInterface = "spare0"

var probePorts = []uint16{1001, 1002}

// machine is a host with the model's interfaces, each leading to one peer.
type machine struct {
	nettb *labtest.Runner
	peer  *lab.Namespace
	// ends go by the model's names. Each knows what its interface is called now.
	ends map[string]*lab.End
}

// newMachine calls its interfaces as an earlier one did, if there was one.
func newMachine(t *testing.T, earlier machine) machine {
	m := machine{labtest.Nettb(t, labtest.Namespace(t)), labtest.Namespace(t), map[string]*lab.End{}}
	for _, name := range append(slices.Clone(interfaces), spareInterface) {
		m.connect(t, name, earlier.realName(name))
	}
	return m
}

// realName returns what an interface of the model is called now, and any other word as it is.
func (m machine) realName(name string) string {
	if end := m.ends[name]; end != nil {
		return end.Name
	}
	return name
}

func (m machine) connect(t *testing.T, name, realName string) {
	subnet := byte(1 + slices.Index(append(slices.Clone(interfaces), spareInterface), name))
	// The pings of a rate that follows the line would be traffic that the model has not sent.
	_, err := m.nettb.Namespace.Output(exec.Command("nft",
		"add table ip t; add chain ip t out { type filter hook output priority 0; }; add rule ip t out icmp type { echo-request, timestamp-request } drop"))
	require.NoError(t, err)
	end, _, err := lab.Connect(m.nettb.Namespace, realName, m.peer, name, subnet, lab.Options{Silent: true})
	require.NoError(t, err)
	m.ends[name] = end
}

func (m machine) loader() *loader.Loader {
	return loader.New(loader.Options{StateDir: m.nettb.StateDir, DataDir: m.nettb.DataDir})
}

// world is the real thing, beside its model.
type world struct {
	*model
	machine
	t *testing.T
	// dir holds the files that a user would write. Like the data folder, it outlasts a reboot.
	dir string
	// blank has no limits, and shows what an export would give.
	blank machine

	sinks    map[policy.Direction][]*lab.Sink
	nextPort uint16
	hasHeld  bool
	counts   map[countName]count
	// lastSeen has what each count was when its quota was last in force.
	lastSeen map[countName]uint64
	// history is what the kernel has counted while a series was kept, and looks how often it was compared.
	history map[series]uint64
	looks   int
	today   int
	// lastFile has the subscribers' file that each place had last, other than on trial, and users all who have had one.
	lastFile map[place]string
	users    map[string][]string
	// retired are the names that have kept their counts as an interface was renamed.
	retired []string

	// isDue is set while trials that have ended are being undone in the background.
	isDue   bool
	service *servetest.Daemon
	// run is a `nettb run` that sends a probe for each line of its input.
	run       *exec.Cmd
	runInput  io.WriteCloser
	runOutput io.Reader
}

func newWorld(t *testing.T, queueing policy.Queueing) *world {
	w := &world{
		model: newModel(queueing), t: t, dir: t.TempDir(), blank: newMachine(t, machine{}), nextPort: 2000, today: time.Now().Day(),
		counts: map[countName]count{}, lastSeen: map[countName]uint64{}, history: map[series]uint64{}, lastFile: map[place]string{}, users: map[string][]string{},
	}
	w.boot(labtest.DataDir(t))
	w.saveFiles()
	return w
}

func (w *world) boot(dataDir string) {
	w.machine, w.sinks = newMachine(w.t, w.machine), map[policy.Direction][]*lab.Sink{}
	w.nettb.DataDir = dataDir
	for direction, ns := range map[policy.Direction]*lab.Namespace{policy.Egress: w.peer, policy.Ingress: w.nettb.Namespace} {
		for _, port := range probePorts {
			sink, err := ns.Listen(netip.IPv4Unspecified(), port)
			require.NoError(w.t, err)
			w.t.Cleanup(sink.Close)
			w.sinks[direction] = append(w.sinks[direction], sink)
		}
	}
	w.t.Cleanup(func() { w.endRun(syscall.SIGTERM) })
}

// restart is an orderly reboot, in which the service stops and saves. All else is lost.
func (w *world) restart() {
	w.endRun(syscall.SIGTERM)
	w.stopService(syscall.SIGTERM)
	labtest.SignalBackground(w.t, w.nettb.StateDir, syscall.SIGTERM)
	_ = unix.Unmount(state.Dir(w.nettb.StateDir).Pins(), unix.MNT_DETACH) // it is there once a limit has been
	w.boot(w.nettb.DataDir)
}

func (w *world) stopService(signal os.Signal) {
	if w.service != nil {
		w.service.Stop(signal)
		w.service = nil
	}
}

func (w *world) endRun(signal os.Signal) {
	if w.run != nil {
		_ = w.run.Process.Signal(signal)
		_ = w.run.Wait()
		w.run = nil
		status := exec.Command(w.nettb.Binary("nettb"), "status", "--state-dir", w.nettb.StateDir)
		w.nettb.Exec(status) // removes what a killed one has left, also after the test's end
	}
}

func (w *world) command(args ...string) *exec.Cmd {
	cmd := w.nettb.Command(args...)
	for i, arg := range cmd.Args {
		cmd.Args[i] = w.realName(arg)
	}
	cmd.Dir = w.dir
	return cmd
}

func (w *world) configPath() string { return filepath.Join(w.dir, "nettb.yaml") }

// saveFiles writes the config file and the subscribers' files as the model has them.
func (w *world) saveFiles() {
	var entries []map[string]string
	for _, e := range w.saved {
		keys := map[string]string{"target": w.realName(e.target), "ingress": fmt.Sprint(e.direction == policy.Ingress)}
		for _, s := range e.settings {
			keys[s.key] = s.value
		}
		entries = append(entries, keys)
	}
	list, err := json.Marshal(entries)
	require.NoError(w.t, err)
	texts := map[string]string{"nettb.yaml": `{"version": 1, "limits": ` + strings.Replace(string(list), "null", "[]", 1) + "}"}
	texts["sites.csv"] = sitesFile
	for name, p := range w.files {
		header, row := "name", "sam"
		for _, cell := range p.cells() {
			header, row = header+","+cell.key, row+","+cell.value
		}
		texts[name] = header + "\n" + row
	}
	for name, text := range texts {
		require.NoError(w.t, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o644))
	}
}

var undoTime = regexp.MustCompile(`"(at|until)":"([^"]+)"`)

// passAnHour brings the end of every trial an hour nearer.
func (w *world) passAnHour() {
	unlock, err := state.Dir(w.nettb.StateDir).Lock(w.t.Context())
	require.NoError(w.t, err)
	defer unlock()
	w.isDue = true
	paths, _ := filepath.Glob(filepath.Join(w.nettb.StateDir, "limits", "*.json"))
	trials, _ := filepath.Glob(filepath.Join(w.nettb.StateDir, "trials", "*.json"))
	for _, path := range append(trials, paths...) {
		text, err := os.ReadFile(path)
		require.NoError(w.t, err)
		text = undoTime.ReplaceAllFunc(text, func(field []byte) []byte {
			at, err := time.Parse(time.RFC3339Nano, string(undoTime.FindSubmatch(field)[2]))
			require.NoError(w.t, err)
			return fmt.Appendf(nil, `%q:%q`, undoTime.FindSubmatch(field)[1], at.Add(-time.Hour).Format(time.RFC3339Nano))
		})
		require.NoError(w.t, os.WriteFile(path+".new", text, 0o600))
		require.NoError(w.t, os.Rename(path+".new", path))
	}
}
