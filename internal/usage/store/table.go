package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
)

// Table holds rows of one type. SQLite does not notice a changed byte within a value, so each row
// ends in a checksum.
type Table[Row any] struct {
	name string
	// columns is the SQL for all but the checksum, and key names those that tell rows apart.
	columns, key string
	// hasBlobs is set if rows are large, and so better kept apart from their keys.
	hasBlobs bool
	// fields points at a row's value for each column: a *string, an *int64 or a *[]byte.
	fields func(*Row) []any
}

func (t Table[Row]) definition() (name, statement string) {
	statement = fmt.Sprintf("CREATE TABLE %s (%s, checksum INT, PRIMARY KEY (%s))", t.name, t.columns, t.key)
	if !t.hasBlobs {
		statement += " WITHOUT ROWID"
	}
	return t.name, statement
}

// valuesOf returns what the fields point at, and then their checksum.
func valuesOf(fields []any) (values []any) {
	sum := crc32.NewIEEE()
	add := func(number int64, data []byte) {
		_, _ = sum.Write(binary.LittleEndian.AppendUint64(nil, uint64(number)))
		_, _ = sum.Write(data)
	}
	for _, field := range fields {
		switch field := field.(type) {
		case *int64:
			add(*field, nil)
			values = append(values, *field)
		case *string:
			add(int64(len(*field)), []byte(*field))
			values = append(values, *field)
		case *[]byte:
			add(int64(len(*field)), *field)
			values = append(values, *field)
		}
	}
	return append(values, int64(sum.Sum32()))
}

// Put adds a row, or replaces the one with its key.
func (t Table[Row]) Put(s *Store, row Row) error {
	values := valuesOf(t.fields(&row))
	return s.exec("INSERT OR REPLACE INTO "+t.name+" VALUES (?"+strings.Repeat(", ?", len(values)-1)+")", values...)
}

// Delete removes the rows that meet a condition in SQL.
func (t Table[Row]) Delete(s *Store, where string, args ...any) error {
	return s.exec("DELETE FROM "+t.name+" WHERE "+where, args...)
}

// Select returns the rows that meet a condition in SQL, which may end in an order.
func (t Table[Row]) Select(s *Store, where string, args ...any) (all []Row, err error) {
	err = t.scan(s, where, args, func(row Row, isWhole bool) error {
		all = append(all, row)
		return t.need(isWhole)
	})
	return all, err
}

// Find returns the first row that meets a condition in SQL, if there is one.
func (t Table[Row]) Find(s *Store, where string, args ...any) (row Row, isFound bool, err error) {
	all, err := t.Select(s, where+" LIMIT 1", args...)
	if err != nil || len(all) == 0 {
		return row, false, err
	}
	return all[0], true, nil
}

// Verify reads the whole table. Only then is it certain that a row which was not found was never there.
func (t Table[Row]) Verify(s *Store) error {
	var verdict string
	if err := s.conn.QueryRowContext(context.Background(), "PRAGMA integrity_check("+t.name+")").Scan(&verdict); err != nil {
		return err
	} else if verdict != "ok" {
		return t.need(false)
	}
	return t.scan(s, "true", nil, func(_ Row, isWhole bool) error { return t.need(isWhole) })
}

func (t Table[Row]) need(isWhole bool) error {
	if !isWhole {
		return fmt.Errorf("table %s %w", t.name, ErrDamaged)
	}
	return nil
}

func (t Table[Row]) scan(s *Store, where string, args []any, visit func(row Row, isWhole bool) error) error {
	rows, err := s.conn.QueryContext(context.Background(), "SELECT * FROM "+t.name+" WHERE "+where, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var row Row
		var checksum int64
		fields := t.fields(&row)
		isWhole := rows.Scan(append(fields, &checksum)...) == nil && valuesOf(fields)[len(fields)] == checksum
		if err := visit(row, isWhole); err != nil {
			return err
		}
	}
	return rows.Err()
}

// rescue copies the rows that are whole. It reads from both ends, each as far as the damage allows.
func (t Table[Row]) rescue(from, to *Store) (err error) {
	orders := []string{t.key, strings.ReplaceAll(t.key, ",", " DESC,") + " DESC"}
	if t.hasBlobs {
		orders = []string{"rowid", "rowid DESC"}
	}
	for _, order := range orders {
		unread := t.scan(from, "true ORDER BY "+order, nil, func(row Row, isWhole bool) error {
			if isWhole {
				err = t.Put(to, row)
			}
			return err
		})
		if unread == nil || err != nil {
			break
		}
	}
	return err
}
