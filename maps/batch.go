package maps

import (
	"errors"

	"github.com/cilium/ebpf"
)

// Most tables are nearly empty, so batches start small.
const firstBatchEntries, batchEntries = 64, 2048

// eachBatch reads a whole table. The slices are reused from one call of visit to the next.
func eachBatch[K, V any](table *ebpf.Map, visit func([]K, []V) error) error {
	size := min(firstBatchEntries, int(table.MaxEntries()))
	keys, values := make([]K, size), make([]V, size)
	var cursor ebpf.MapBatchCursor
	for {
		count, err := table.BatchLookup(&cursor, keys, values, nil)
		isLast := errors.Is(err, ebpf.ErrKeyNotExist)
		if err != nil && !isLast {
			return err
		}
		if count > 0 {
			if err := visit(keys[:count], values[:count]); err != nil {
				return err
			}
		}
		if isLast {
			return nil
		}
		if size < batchEntries {
			size = min(8*size, batchEntries)
			keys, values = make([]K, size), make([]V, size)
		}
	}
}

func fillArray[V any](array *ebpf.Map, values []V) error {
	if len(values) == 0 {
		return nil
	}
	keys := make([]uint32, len(values))
	for i := range keys {
		keys[i] = uint32(i)
	}
	_, err := array.BatchUpdate(keys, values, nil)
	return err
}
