package flows

import (
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Rows are turned into text in blocks of this many, on several CPUs.
const blockRows, mostWorkers = 512, 4

func workers() int { return min(runtime.GOMAXPROCS(0), mostWorkers) }

// writeBlocks writes, in order, the text that appendRows gives for each block of count rows.
func writeBlocks(w io.Writer, count int, appendRows func(to []byte, first, end int) []byte) error {
	var group errgroup.Group
	lanes := workers()
	buffers, turn := make([][]byte, lanes), make(chan error, 1)
	group.SetLimit(lanes)
	turn <- nil
	for first := 0; first < count; first += blockRows {
		// Blocks end in order, so the one that last used this buffer is done.
		buffer, mine, next := &buffers[first/blockRows%lanes], turn, make(chan error, 1)
		group.Go(func() error {
			*buffer = appendRows((*buffer)[:0], first, min(first+blockRows, count))
			err := <-mine
			if err == nil {
				_, err = w.Write(*buffer)
			}
			next <- err
			return err
		})
		turn = next
	}
	return group.Wait()
}

// prefetch reads each cache line of the rows' flows. Sorted rows point all over memory, and a
// tight loop waits for many lines at once.
func prefetch(rows []Row) {
	var sum uint64
	for i := range rows {
		flow := rows[i].Flow
		sum += uint64(flow.Src.BitLen()) + flow.Passed.Bytes + flow.WouldDelay.Packets + uint64(len(flow.LimitedBy))
	}
	runtime.KeepAlive(sum)
}
