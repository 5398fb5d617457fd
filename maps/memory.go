package maps

import (
	"bufio"
	"fmt"
	"math/bits"
	"os"
	"unsafe"

	"github.com/nettb/nettb/bpf"
)

// Tables up to this size are made without asking how much memory there is.
const smallTableBytes = 16 << 20

func tableBytes[E tableEntry](entries uint32) uint64 {
	return uint64(entries)*uint64(unsafe.Sizeof(*new(E))) + uint64(entries/tableWays)*uint64(unsafe.Sizeof(bpf.NettbTableSet{}))
}

// TableBytes is the kernel memory that the tables of flows and of addresses take from the start.
func (c Config) TableBytes() (bytes uint64) {
	setup := c.setup()
	if setup.KeepsFlows != 0 {
		bytes += tableBytes[bpf.NettbFlow](c.tableEntries())
	}
	if setup.HasParents&setup.KeepsFlows != 0 {
		bytes += uint64(c.tableEntries()) * uint64(unsafe.Sizeof(bpf.NettbParentFinishes{}))
	}
	if setup.HasAddresses|setup.HasShareBy != 0 {
		bytes += tableBytes[bpf.NettbAddressEntry](c.tableEntries())
	}
	return bytes
}

// ShortageError says that a config's tables need more memory than the machine can spare.
type ShortageError struct {
	// Fitting is the largest power of two that MaxFlows could be.
	Fitting uint32

	maxFlows          uint32
	needed, available uint64
}

func (e *ShortageError) Error() string {
	return fmt.Sprintf("max-flows %d needs %d MB of kernel memory, over half of the %d MB that is available", e.maxFlows, e.needed/1e6, e.available/1e6)
}

// CheckMemory refuses tables that would take over half of the memory that is available now. The
// kernel cannot swap them out, and would kill processes to make room.
func (c Config) CheckMemory() error {
	needed := c.TableBytes()
	if needed <= smallTableBytes {
		return nil
	}
	available, err := availableMemory()
	if err != nil {
		return fmt.Errorf("find out how much memory there is: %w", err)
	}
	if needed <= available/2 {
		return nil
	}
	entries := uint64(float64(c.tableEntries()) * float64(available/2) / float64(needed))
	shortage := &ShortageError{uint32(uint64(1) << bits.Len64(entries) / 2), c.MaxFlows, needed, available}
	return fmt.Errorf("%w; lower it to %d or less", shortage, shortage.Fitting)
}

func availableMemory() (bytes uint64, err error) {
	file, err := os.Open("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var total, free, available uint64
	_, err = fmt.Fscanf(bufio.NewReader(file), "MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB\n", &total, &free, &available)
	return available << 10, err
}
