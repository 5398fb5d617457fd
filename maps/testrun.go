package maps

import (
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// testRunAttr is the kernel's bpf_attr for BPF_PROG_TEST_RUN, where a pointer takes 64 bits.
type testRunAttr struct {
	program, result, dataSize, _ uint32
	data                         [pointerWords]unsafe.Pointer
	_                            [2]uint64
	contextSize, contextOutSize  uint32
	context, contextOut          [pointerWords]unsafe.Pointer
}

const pointerWords = 8 / unsafe.Sizeof(uintptr(0))

// testRun runs the program once, and writes its context back. Program.Run would add two system
// calls and several allocations to every packet of a replay.
func testRun(program *ebpf.Program, frame []byte, context *[contextWords]uint64) (result uint32, err error) {
	const size = 8 * contextWords
	attr := testRunAttr{program: uint32(program.FD()), dataSize: uint32(len(frame)), contextSize: size, contextOutSize: size}
	attr.data[0], attr.context[0], attr.contextOut[0] = unsafe.Pointer(&frame[0]), unsafe.Pointer(context), unsafe.Pointer(context)
	if _, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_PROG_TEST_RUN, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno != 0 {
		return 0, errno
	}
	return attr.result, nil
}
