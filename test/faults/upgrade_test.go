package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// otherBuild runs a copy of nettb whose program differs in one harmless constant: how far ahead a
// packet's stamp may be (MAX_STAMP_AHEAD_NS in bpf/depart.h).
func (r *rig) otherBuild(line string) func() *exec.Cmd {
	image, err := os.ReadFile(labtest.Binary(r.t, "nettb"))
	require.NoError(r.t, err)
	// An instruction holds each half of a 64-bit constant. The compiler may have added one to it.
	halves := func(value time.Duration) []byte {
		return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, uint64(uint32(value))), uint32(value>>32))
	}
	const bpfObjectHeader = "\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\xf7\x00"
	_, object, _ := bytes.Cut(image, []byte(bpfObjectHeader))
	patches := 0
	for _, value := range []time.Duration{2 * time.Hour, 2*time.Hour + 1} {
		for at := bytes.Index(object, halves(value)); at >= 0; at = bytes.Index(object, halves(value)) {
			copy(object[at:], halves(value+time.Second))
			patches++
		}
	}
	require.NotZero(r.t, patches, "the program no longer has the constant to patch")

	path := filepath.Join(r.t.TempDir(), "nettb")
	// A process that is forked meanwhile would hold the file open, which keeps it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(r.t, os.WriteFile(path, image, 0o755))
	return func() *exec.Cmd {
		cmd := r.command(line)()
		cmd.Path = path
		return cmd
	}
}

// programTag returns the kernel's digest of the instructions that the one limit runs.
func (r *rig) programTag() string {
	text, err := os.ReadFile(r.only("limits/*.json"))
	require.NoError(r.t, err)
	var record struct {
		Current struct {
			Parts struct {
				Main struct{ Program struct{ ID ebpf.ProgramID } }
			}
		}
	}
	require.NoError(r.t, json.Unmarshal(text, &record))
	program, err := ebpf.NewProgramFromID(record.Current.Parts.Main.Program.ID)
	require.NoError(r.t, err)
	defer program.Close()
	info, err := program.Info()
	require.NoError(r.t, err)
	return info.Tag
}

type tally struct {
	Passed, Dropped struct{ Packets int }
	Rules           []tally
}

func (t tally) offered() int { return t.Passed.Packets + t.Dropped.Packets }

func TestUpgradeUnderLoad(t *testing.T) {
	r := newRig(t)
	const bytesPerSecond, burst, frame = 25_000, 20_000, 1000
	r.must("set eth0 --rule udp --proto udp --rate 200kbit --burst 20kB")
	sink, builds := labtest.Sink(t, r.Receiver), []func() *exec.Cmd{r.otherBuild("upgrade"), r.command("upgrade")}
	rounds, load := 10, 40e6
	if labtest.Emulated() {
		rounds, load = 2, 6e5
	}

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var sender errgroup.Group
	start, offered := time.Now(), 0
	sender.Go(func() (err error) {
		offered, err = lab.UDP{Rate: load}.Send(ctx, r.Sender, sink.Addr)
		return err
	})
	for round := range rounds {
		tag := r.programTag()
		r.complete(builds[round%2]())
		assert.NotEqual(t, tag, r.programTag())
		assert.Equal(t, round%2 == 0, r.requireOnly("eth0", "enforced", "").Outdated)
	}
	labtest.AwaitFloor(t, 8*bytesPerSecond, sink.Meter)
	stop()
	require.NoError(t, sender.Wait())

	stats := labtest.JSON[struct{ Targets []tally }](r.nettb, "stats").Targets[0]
	flows := labtest.JSON[struct{ Flows []tally }](r.nettb, "flows").Flows
	require.Len(t, flows, 1)
	for _, counted := range []tally{stats, stats.Rules[0], flows[0]} {
		assert.Equal(t, offered, counted.offered(), "each packet meets one program")
	}
	r.await("all that passed has arrived", func() bool { return sink.Count() == stats.Passed.Packets })
	assert.LessOrEqual(t, float64(sink.Total()), bytesPerSecond*time.Since(start).Seconds()+burst+frame)
	assert.False(t, labtest.JSON[struct{ Changed bool }](r.nettb, "upgrade").Changed)
}

func TestAnUnknownLayoutBlocksNothingElse(t *testing.T) {
	r := newRig(t)
	clean := r.traces()
	r.must("set eth0" + oldFlags)
	future := `{"layout": 9999, "target": "eth0", "direction": "egress", "current": "something new"}`
	require.NoError(t, os.WriteFile(r.only("limits/*.json"), []byte(future), 0o600))
	r.requireOnly("eth0", "broken", "layout 9999")

	r.must("set eth0 --ingress --rate 1mbit")
	r.resident(r.Receiver.Namespace)
	require.NoError(t, r.addPod())
	r.nettb.In(r.Receiver.Namespace).Must("set", "pod:shop/web", "--ingress", "--rate", "1gbit")
	for _, refused := range []labtest.Result{r.run("set eth0" + newFlags), r.nettb.Exec(r.otherBuild("upgrade")())} {
		assert.Equal(t, 1, refused.Code)
		assert.Regexp(t, "eth0.*layout 9999.*clear it, and set it again", refused.Stderr)
	}
	assert.Equal(t, oldLimit, r.inForce())
	upgraded := 0
	for _, l := range r.status() {
		if l.State == "enforced" && l.Outdated {
			upgraded++
		}
	}
	assert.Equal(t, 2, upgraded)

	r.must("clear --all --force")
	require.NoError(t, os.Remove(r.only("pods/*.json")))
	assert.Equal(t, clean, r.traces())
}
