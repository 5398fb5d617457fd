package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf/asm"
)

// stubbedName is the contender that shows how much of a start goes in verifying the program.
const stubbedName = "with a program that only returns"

// stubbed returns a copy of one of nettb's binaries whose plain program returns at once. All else is done
// as usual, but once the program is pruned the verifier has nothing left to read.
func (t *trial) stubbed(name string) string {
	executable, object := must(os.ReadFile(filepath.Join(*binDir, name))), must(os.ReadFile("bpf/plain_bpfel.o"))
	start := bytes.Index(executable, object)
	if start < 0 {
		check(errors.New(name + " does not hold this checkout's program: run make build"))
	}
	returnAtOnce(executable[start+int(must(elf.NewFile(bytes.NewReader(object))).Section("tc").Offset):])
	path := filepath.Join(t.dir, name)
	check(os.WriteFile(path, executable, 0o700))
	return path
}

// returnAtOnce overwrites the first two neighbours that the loader does not relocate. It does that
// to calls, and to loads of an address, which are twice as long.
func returnAtOnce(code []byte) {
	const size = asm.InstructionSize
	for {
		first, second := asm.OpCode(code[0]), asm.OpCode(code[size])
		switch {
		case first.Class().IsJump() || second.JumpOp() == asm.Call:
			check(errors.New("the program branches before it can be made to return"))
		case first.IsDWordLoad():
			code = code[2*size:]
		case second.IsDWordLoad():
			code = code[size:]
		default:
			check(returnPass.Marshal(bytes.NewBuffer(code[:0]), binary.LittleEndian))
			return
		}
	}
}
