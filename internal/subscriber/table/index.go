package table

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nettb/nettb/maps"
)

// The name index is split by name, so that one subscriber's change reads and writes one small file.
const shards = 256

// entry is one name in a name index. A file has a line for each: ROW, REMOVED and the subscriber's line,
// with tabs between them, and after a change by hand filedMark and what the file says.
type entry struct {
	row maps.Row
	// removed is 0, or when the name lost its plan, in seconds since 1970. It keeps its row.
	removed int64
	// line is as subscriber.Lines has it, or only the name if that has had no plan since boot.
	line string
	// filed is the line that the file last had for the name, if any.
	filed string
}

func (e entry) name() string { return nameIn(e.line) }

func (e entry) standing() Standing { return Standing{e.planLine(), e.filed} }

// planLine is empty if the name has no plan.
func (e entry) planLine() string {
	if e.removed != 0 {
		return ""
	}
	return e.line
}

// nameIndex has what the kernel need not know of subscribers, in a folder of the state folder. Each of
// its files is replaced in one step, so readers need no lock.
type nameIndex struct {
	dir     string
	entries [shards]map[string]entry // nil until read
	isDirty [shards]bool
}

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

func (x *nameIndex) path(shard int) string { return filepath.Join(x.dir, fmt.Sprintf("%02x", shard)) }

// scanShard skips a line that is damaged. The table's count of names then shows the loss.
func (x *nameIndex) scanShard(shard int, visit func(entry) error) error {
	data, err := os.ReadFile(x.path(shard))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(data)) {
		line, isWhole := strings.CutSuffix(line, "\n")
		rowText, line, _ := strings.Cut(line, "\t")
		removedText, line, _ := strings.Cut(line, "\t")
		row, rowErr := strconv.ParseUint(rowText, 10, 32)
		removed, removedErr := strconv.ParseInt(removedText, 10, 64)
		if !isWhole || rowErr != nil || removedErr != nil {
			continue
		}
		line, filed, isByHand := strings.Cut(line, filedMark)
		e := entry{maps.Row(row), removed, line, filed}
		if !isByHand {
			e.filed = e.planLine()
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// scan visits the entries that are in the files, in no order, and keeps none.
func (x *nameIndex) scan(visit func(entry) error) error {
	for shard := range shards {
		if err := x.scanShard(shard, visit); err != nil {
			return err
		}
	}
	return nil
}

func (x *nameIndex) readShard(shard int) error {
	if x.entries[shard] != nil {
		return nil
	}
	entries := map[string]entry{}
	x.entries[shard] = entries
	return x.scanShard(shard, func(e entry) error {
		entries[e.name()] = e
		return nil
	})
}

func (x *nameIndex) readAll() error {
	for shard := range shards {
		if err := x.readShard(shard); err != nil {
			return err
		}
	}
	return nil
}

// all yields the entries that have been read or put.
func (x *nameIndex) all(yield func(entry) bool) {
	for _, entries := range x.entries {
		for _, e := range entries {
			if !yield(e) {
				return
			}
		}
	}
}

// get and put need the name's shard to have been read. An entry that is not there has row 0.
func (x *nameIndex) get(name string) entry { return x.entries[shardOf(name)][name] }

func (x *nameIndex) put(e entry) {
	name := e.name()
	shard := shardOf(name)
	x.entries[shard][name], x.isDirty[shard] = e, true
}

// entryAt finds the entry of a row in the files. One that is not there has row 0.
func (x *nameIndex) entryAt(row maps.Row) (found entry, err error) {
	err = x.scan(func(e entry) error {
		if e.row == row {
			found = e
		}
		return nil
	})
	return found, err
}

func (x *nameIndex) write() error {
	var data []byte
	for shard, entries := range x.entries {
		if !x.isDirty[shard] {
			continue
		}
		data = data[:0]
		for _, e := range entries {
			data = append(strconv.AppendUint(data, uint64(e.row), 10), '\t')
			data = append(strconv.AppendInt(data, e.removed, 10), '\t')
			if data = append(data, e.line...); e.standing().IsByHand() {
				data = append(append(data, filedMark...), e.filed...)
			}
			data = append(data, '\n')
		}
		if err := x.replace(x.path(shard), data); err != nil {
			return err
		}
		x.isDirty[shard] = false
	}
	return nil
}

func (x *nameIndex) replace(path string, data []byte) error {
	if err := os.MkdirAll(x.dir, 0o700); err != nil {
		return err
	}
	draft := filepath.Join(x.dir, "draft")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return os.Rename(draft, path)
}
