package run

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/policy"
)

// A tally counts the bytes that a command sends and receives, to tell a user who has limited the wrong direction.
type tally struct {
	bytes *ebpf.Map // by direction
	links []link.Link
}

func newTally(cgroup *os.File) (t *tally, err error) {
	t = new(tally)
	if t.bytes, err = ebpf.NewMap(&ebpf.MapSpec{Name: "nettb_tally", Type: ebpf.PerCPUArray, KeySize: 4, ValueSize: 8, MaxEntries: 3}); err != nil {
		return nil, err
	}
	for direction := range gateSides {
		if err := t.attach(cgroup, direction); err != nil {
			return nil, errors.Join(err, t.close())
		}
	}
	return t, nil
}

func (t *tally) attach(cgroup *os.File, direction policy.Direction) error {
	const key = -4
	side := gateSides[direction]
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "nettb_tally", Type: ebpf.CGroupSKB, AttachType: side.attach, License: license,
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R6, asm.R1, skbLength, asm.Word),
			asm.LoadMem(asm.R0, asm.R1, side.index, asm.Word),
			asm.JLE.Imm(asm.R0, loopbackIndex, "pass"),
			asm.StoreImm(asm.RFP, key, int64(direction), asm.Word),
			asm.LoadMapPtr(asm.R1, t.bytes.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, key),
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, "pass"),
			asm.StoreXAdd(asm.R0, asm.R6, asm.DWord),
			asm.Mov.Imm(asm.R0, 1).WithSymbol("pass"), asm.Return(),
		},
	})
	if err != nil {
		return err
	}
	defer program.Close()
	attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(cgroup.Fd()), Program: program, Attach: side.attach})
	if err == nil {
		t.links = append(t.links, attached)
	}
	return err
}

func (t *tally) read(direction policy.Direction) (sum uint64) {
	var ofCPUs []uint64
	_ = t.bytes.Lookup(uint32(direction), &ofCPUs) // an array has all its keys
	for _, bytes := range ofCPUs {
		sum += bytes
	}
	return sum
}

func (t *tally) close() (err error) {
	if t == nil {
		return nil
	}
	for _, attached := range t.links {
		err = errors.Join(err, attached.Close())
	}
	return errors.Join(err, t.bytes.Close())
}

// noteDownload speaks up once the command has received much more than it has sent.
func (k *keeper) noteDownload() {
	const least, ratio = 500_000, 10
	if t := k.tally; t != nil && t.read(policy.Ingress) > max(least, ratio*t.read(policy.Egress)) {
		k.say("the command mostly downloads, and --rate limits only what it sends; --ingress-rate limits what it receives")
	}
}
