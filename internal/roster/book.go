package roster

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

// The book is split by name, so that one subscriber's change reads and writes one small file.
const shards = 256

// entry is one name in a book. A file has a line for each: ROW, REMOVED and the subscriber's line,
// with tabs between them.
type entry struct {
	row maps.Row
	// removed is 0, or when the name lost its plan, in seconds since 1970. It keeps its row.
	removed int64
	// line is as subscriber.Lines has it, or only the name if that has had no plan since boot.
	line string
}

func (e entry) name() string {
	name, _, _ := strings.Cut(e.line, "\t")
	return name
}

// planLine is empty if the name has no plan.
func (e entry) planLine() string {
	if e.removed != 0 {
		return ""
	}
	return e.line
}

// book has what the kernel need not know of subscribers, in a folder of the state folder. Each of
// its files is replaced in one step, so readers need no lock.
type book struct {
	dir     string
	entries [shards]map[string]entry // nil until read
	isDirty [shards]bool
}

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

func (b *book) path(shard int) string { return filepath.Join(b.dir, fmt.Sprintf("%02x", shard)) }

// scanShard skips a line that is damaged. The table's count of names then shows the loss.
func (b *book) scanShard(shard int, visit func(entry) error) error {
	data, err := os.ReadFile(b.path(shard))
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
		if err := visit(entry{maps.Row(row), removed, line}); err != nil {
			return err
		}
	}
	return nil
}

// scan visits the entries that are in the files, in no order, and keeps none.
func (b *book) scan(visit func(entry) error) error {
	for shard := range shards {
		if err := b.scanShard(shard, visit); err != nil {
			return err
		}
	}
	return nil
}

func (b *book) readShard(shard int) error {
	if b.entries[shard] != nil {
		return nil
	}
	entries := map[string]entry{}
	b.entries[shard] = entries
	return b.scanShard(shard, func(e entry) error {
		entries[e.name()] = e
		return nil
	})
}

func (b *book) readAll() error {
	for shard := range shards {
		if err := b.readShard(shard); err != nil {
			return err
		}
	}
	return nil
}

// all yields the entries that have been read or put.
func (b *book) all(yield func(entry) bool) {
	for _, entries := range b.entries {
		for _, e := range entries {
			if !yield(e) {
				return
			}
		}
	}
}

// get and put need the name's shard to have been read. An entry that is not there has row 0.
func (b *book) get(name string) entry { return b.entries[shardOf(name)][name] }

func (b *book) put(e entry) {
	name := e.name()
	shard := shardOf(name)
	b.entries[shard][name], b.isDirty[shard] = e, true
}

func (b *book) write() error {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return err
	}
	var data []byte
	for shard, entries := range b.entries {
		if !b.isDirty[shard] {
			continue
		}
		data = data[:0]
		for _, e := range entries {
			data = append(strconv.AppendUint(data, uint64(e.row), 10), '\t')
			data = append(strconv.AppendInt(data, e.removed, 10), '\t')
			data = append(append(data, e.line...), '\n')
		}
		draft := filepath.Join(b.dir, "draft")
		if err := os.WriteFile(draft, data, 0o600); err != nil {
			return errors.Join(err, os.RemoveAll(draft))
		}
		if err := os.Rename(draft, b.path(shard)); err != nil {
			return err
		}
		b.isDirty[shard] = false
	}
	return nil
}
