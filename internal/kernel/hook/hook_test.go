package hook_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/policy"
)

const goOn, drop = -1, 2

type stage struct {
	*lab.Network
	t      *testing.T
	dir    state.Dir
	device netdev.Device
	method hook.Method
	sink   *lab.Sink
}

// inEachMethod runs a test with clsact, which every kernel has, and with tcx where there is that.
func inEachMethod(t *testing.T, test func(*testing.T, *stage)) {
	methods := []hook.Method{hook.Clsact}
	if labtest.HasTCX(t) {
		methods = append(methods, hook.TCX)
	}
	for _, method := range methods {
		t.Run(string(method), func(t *testing.T) {
			t.Parallel()
			s := &stage{Network: labtest.Pair(t, labtest.Silent), t: t, dir: state.Dir(labtest.StateDir(t)), method: method}
			_, err := s.dir.Mount()
			require.NoError(t, err)
			s.device, s.sink = labtest.Device(t, s.Sender), labtest.Sink(t, s.Receiver)
			test(t, s)
		})
	}
}

func (s *stage) attachment(limit, role string) hook.Attachment {
	at, err := hook.Choose(s.device, policy.Egress)
	require.NoError(s.t, err)
	at.Method, at.OwnsClsact, at.Role = s.method, s.method == hook.Clsact, role
	attachment := hook.Attachment{Hook: at, Pins: s.dir.Pins(limit)}
	require.NoError(s.t, attachment.Remember())
	return attachment
}

// attach closes the program, so only the attachment keeps it.
func (s *stage) attach(at hook.Attachment, name string, verdict int32) ebpf.ProgramID {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: name, Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, verdict), asm.Return()},
	})
	require.NoError(s.t, err)
	defer program.Close()
	require.NoError(s.t, at.Attach(s.device, program))
	info, err := program.Info()
	require.NoError(s.t, err)
	id, _ := info.ID()
	return id
}

func (s *stage) position(at hook.Attachment, program ebpf.ProgramID) int {
	position, err := at.Position(s.device, program)
	require.NoError(s.t, err)
	return position
}

// passes asks the device, which counts a packet before the send returns.
func (s *stage) passes() bool {
	sent := func() uint64 { return labtest.Device(s.t, s.Sender).Attrs().Statistics.TxPackets }
	before := sent()
	_, err := lab.UDP{Count: 1}.Send(s.t.Context(), s.Sender, s.sink.Addr)
	require.NoError(s.t, err)
	return sent() > before
}

func TestAttachReplaceAndDetach(t *testing.T) {
	inEachMethod(t, func(t *testing.T, s *stage) {
		clean, at := labtest.Snapshot(t, s.Sender, t.TempDir()), s.attachment("limit", "")
		first := s.attach(at, "nettb", drop)
		assert.Equal(t, 0, s.position(at, first))
		assert.False(t, s.passes())

		second := s.attach(at, "nettb", goOn)
		assert.Equal(t, -1, s.position(at, first))
		assert.Equal(t, 0, s.position(at, second))
		assert.True(t, s.passes())

		third := s.attach(at, "nettb", drop)
		require.NoError(t, at.Detach(&s.device))
		assert.Equal(t, -1, s.position(at, third))
		assert.True(t, s.passes())
		assert.Equal(t, clean, labtest.Snapshot(t, s.Sender, t.TempDir()))
	})
}

func TestProgramsOfNettbShareAHook(t *testing.T) {
	inEachMethod(t, func(t *testing.T, s *stage) {
		first, role, other := s.attachment("one", ""), s.attachment("one", "tag"), s.attachment("two", "")
		dropping := s.attach(first, "nettb", drop)
		s.attach(role, "nettb_tag", goOn)
		s.attach(other, "nettb", goOn)
		assert.Equal(t, 0, s.position(first, dropping), "nettb's own programs hide no packet")

		require.NoError(t, role.Detach(&s.device))
		require.NoError(t, other.Detach(&s.device))
		assert.False(t, s.passes())
	})
}

func TestTheFoldersAloneAreEnoughToDetach(t *testing.T) {
	inEachMethod(t, func(t *testing.T, s *stage) {
		attached := []hook.Attachment{s.attachment("limit", ""), s.attachment("limit", "tag")}
		for _, at := range attached {
			s.attach(at, "nettb", drop)
		}
		remembered := hook.Remembered(s.dir.Pins("limit"))
		require.True(t, hook.Same([]hook.Hook{attached[0].Hook, attached[1].Hook}, remembered))
		for _, at := range remembered {
			require.NoError(t, hook.Attachment{Hook: at, Pins: s.dir.Pins("limit")}.Detach(&s.device))
		}
		assert.True(t, s.passes())
	})
}

func TestALinkThatCannotBeOpenedIsNotReplaced(t *testing.T) {
	inEachMethod(t, func(t *testing.T, s *stage) {
		at := s.attachment("limit", "")
		pin := filepath.Join(at.Pins, at.Name(), "link")
		require.NoError(t, os.Symlink("link", pin))
		program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, drop), asm.Return()}})
		require.NoError(t, err)
		defer program.Close()
		err = at.Attach(s.device, program)
		assert.Equal(t, s.method == hook.TCX, err != nil, "only tcx has a link: %v", err)
		assert.Equal(t, err != nil, s.passes())
	})
}
