package maps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

const pageRows = uint32(bpf.NettbSubscriberScalePAGE_ROWS)

// pages are an array that grows without moving a row. Go maps them into its memory as it needs them.
type pages[R bpf.NettbSubscriber | bpf.NettbParent] struct {
	// index is the map of the pages, and what names their rows in an error.
	index  *ebpf.Map
	what   string
	dir    string // empty until it is pinned
	mapped [][]byte
}

func pagesOf[R bpf.NettbSubscriber | bpf.NettbParent](index *ebpf.Map, what string) pages[R] {
	return pages[R]{index: index, what: what, mapped: make([][]byte, index.MaxEntries())}
}

func (p *pages[R]) rowBytes() int { return int(unsafe.Sizeof(*new(R))) }

func (p *pages[R]) pagePin(page uint32) string {
	return filepath.Join(p.dir, fmt.Sprint("page-", page))
}

func (p *pages[R]) unmap() (err error) {
	for _, page := range p.mapped {
		if page != nil {
			err = errors.Join(err, unix.Munmap(page))
		}
	}
	clear(p.mapped)
	return err
}

// missingPages lists in order those that the rows up to last need.
func (p *pages[R]) missingPages(last Row) (missing []uint32) {
	for page := int(uint32(last) / pageRows); page >= 0 && !p.hasPage(uint32(page)); page-- {
		missing = append(missing, uint32(page))
	}
	slices.Reverse(missing)
	return missing
}

func (p *pages[R]) hasPage(page uint32) bool {
	if p.dir == "" {
		return p.mapped[page] != nil
	}
	_, err := os.Stat(p.pagePin(page))
	return err == nil
}

// addPages enters the pages side by side, as the kernel makes each wait for all running programs.
// It pins them last and in order, so a pin vouches for its page and for all below.
func (p *pages[R]) addPages(numbers []uint32) error {
	spec := &ebpf.MapSpec{Name: p.what, Type: ebpf.Array, Flags: unix.BPF_F_MMAPABLE, KeySize: 4, ValueSize: uint32(p.rowBytes()), MaxEntries: pageRows}
	added := make([]*ebpf.Map, len(numbers))
	var group errgroup.Group
	group.SetLimit(64)
	for i, number := range numbers {
		group.Go(func() (err error) {
			if added[i], err = ebpf.NewMap(spec); err != nil {
				return err
			}
			return errors.Join(p.mapPage(number, added[i]), p.index.Put(number, added[i]))
		})
	}
	err := group.Wait()
	for i, page := range added {
		if err == nil && p.dir != "" {
			err = page.Pin(p.pagePin(numbers[i]))
		}
		_ = page.Close()
	}
	if err != nil {
		return fmt.Errorf("make room for %s: %w", p.what, err)
	}
	return nil
}

func (p *pages[R]) mapPage(number uint32, page *ebpf.Map) (err error) {
	p.mapped[number], err = unix.Mmap(page.FD(), 0, int(pageRows)*p.rowBytes(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return err
}

// row returns the kernel's very memory, which is valid until unmap.
func (p *pages[R]) row(row Row) (*R, error) {
	number := uint32(row) / pageRows
	if int(number) >= len(p.mapped) {
		return nil, fmt.Errorf("the table of %s has no row %d", p.what, row)
	}
	if p.mapped[number] == nil {
		page, err := ebpf.LoadPinnedMap(p.pagePin(number), nil)
		if err == nil {
			err = errors.Join(p.mapPage(number, page), page.Close())
		}
		if err != nil {
			return nil, fmt.Errorf("open a page of %s: %w", p.what, err)
		}
	}
	return (*R)(unsafe.Pointer(&p.mapped[number][int(uint32(row)%pageRows)*p.rowBytes()])), nil
}
