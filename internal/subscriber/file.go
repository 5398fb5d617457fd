package subscriber

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nettb/nettb/policy"
)

// The most that one file may hold.
const (
	MaxRows      = 1_000_000
	MaxAddresses = 4_000_000
	maxBytes     = 512 << 20
)

// File is a file of subscribers that has passed every check.
type File struct {
	Subscribers []Subscriber
	Warnings    []string
}

type lineError struct {
	line int
	error
}

// ReadFile reads nettb's own format or LibreQoS's. Its error is a [*policy.InvalidError] that names
// the file, the line and the cause.
func ReadFile(path string) (*File, error) {
	text, err := readText(path)
	var file *File
	if err == nil {
		file, err = parse(text)
	}
	place := policy.Quote(path)
	if !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' }) {
		place = path // in full, however long
	}
	if located, isLocated := errors.AsType[*lineError](err); isLocated {
		place = fmt.Sprintf("%s:%d", place, located.line)
	} else if unread, isUnread := errors.AsType[*os.PathError](err); isUnread {
		err = unread.Err
	}
	if err != nil {
		return nil, &policy.InvalidError{Key: "subscribers", Err: fmt.Errorf("%s: %w", place, err)}
	}
	return file, nil
}

func readText(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a plain file, which nettb needs as it reads it again later")
	case info.Size() > maxBytes:
		return nil, fmt.Errorf("it is larger than %d MiB: split it between interfaces", maxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// A spreadsheet on a Mac may end its lines with a carriage return alone.
	if bytes.IndexByte(text, '\n') < 0 {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return text, err
}

// reading is a file, as far as it has been read.
type reading struct {
	File
	header
	plans map[planTexts]Plan
	// These hold indexes of Subscribers, and lines has the first line of each.
	named  map[string]int
	owners map[netip.Prefix]claim
	lines  []int
}

type claim struct{ subscriber, line int32 }

func parse(text []byte) (*File, error) {
	h, text, err := findHeader(text)
	if err != nil {
		return nil, err
	}
	lines := bytes.Count(text, []byte("\n")) + 1
	if lines > MaxRows {
		if lines, err = h.countRows(text); err != nil {
			return nil, err
		}
	}
	r := reading{header: h, plans: map[planTexts]Plan{}, named: make(map[string]int, lines), owners: make(map[netip.Prefix]claim, 2*lines)}
	r.Subscribers = make([]Subscriber, 0, lines)
	if unused := h.unused(); unused != nil {
		r.Warnings = append(r.Warnings, "these columns of the subscribers' file are not used: "+strings.Join(unused, ", "))
	}
	if err := h.eachRow(text, r.add); err != nil {
		return nil, err
	}
	r.dropUnconnected()
	return &r.File, nil
}

// dropUnconnected leaves out LibreQoS's circuits that have no address in any of their rows.
func (r *reading) dropUnconnected() {
	kept := r.Subscribers[:0]
	for i, s := range r.Subscribers {
		if len(s.Addresses) > 0 {
			kept = append(kept, s)
		} else {
			r.Warnings = append(r.Warnings, fmt.Sprintf("circuit %s on line %d has no address, and is left out", policy.Quote(s.Name), r.lines[i]))
		}
	}
	r.Subscribers = kept
}

// countRows refuses too long a file before any work is spent on its rows.
func (h *header) countRows(text []byte) (rows int, err error) {
	err = h.eachRow(text, func([]string, int) error {
		if rows++; rows > MaxRows {
			return errors.New("there are more than 1,000,000 rows, which is the most: split them between interfaces")
		}
		return nil
	})
	return rows, err
}

// eachRow leaves out blank rows, comments, and the header where exports that were joined repeat it.
func (h *header) eachRow(text []byte, visit func(row []string, line int) error) error {
	reader := newReader(text, h.separator)
	reader.Comment, reader.ReuseRecord = '#', true
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if malformed, isMalformed := errors.AsType[*csv.ParseError](err); isMalformed {
			return &lineError{h.line + malformed.StartLine, errors.New(
				`a quote is out of place or is not closed: put the whole cell in quotes, and write a quote inside it as ""`)}
		} else if err != nil {
			return err
		}
		for len(row) > 0 && strings.TrimSpace(row[len(row)-1]) == "" {
			row = row[:len(row)-1]
		}
		isComment := len(row) == 1 && strings.HasPrefix(strings.TrimSpace(row[0]), "#")
		if h.isBlank(row) || isComment || slices.Equal(row, h.cells) {
			continue
		}
		line, _ := reader.FieldPos(0)
		if err := visit(row, h.line+line); err != nil {
			return &lineError{h.line + line, err}
		}
	}
}

func (r *reading) add(row []string, line int) error {
	s, err := r.subscriber(row)
	if err != nil {
		return err
	}
	index, isRepeated := r.named[s.Name]
	switch {
	case !isRepeated:
		index = len(r.Subscribers)
		r.named[s.Name], r.Subscribers, r.lines = index, append(r.Subscribers, s), append(r.lines, line)
	case !r.isLibreQoS:
		return fmt.Errorf("name %s is already on line %d: give each subscriber one row, with all of its addresses", policy.Quote(s.Name), r.lines[index])
	default:
		first := &r.Subscribers[index]
		first.Addresses = tidyAddresses(append(first.Addresses, s.Addresses...))
		if s.Plan != first.Plan || s.Site != first.Site {
			r.Warnings = append(r.Warnings, fmt.Sprintf("circuit %s has other rates or another parent node on line %d than on line %d, which holds",
				policy.Quote(s.Name), line, r.lines[index]))
		}
	}
	for _, prefix := range s.Addresses {
		if first, isClaimed := r.owners[prefix]; isClaimed && int(first.subscriber) != index {
			return fmt.Errorf("%s claims %s, which %s has on line %d: give it to one of them",
				policy.Quote(s.Name), PrefixText(prefix), policy.Quote(r.Subscribers[first.subscriber].Name), first.line)
		}
		r.owners[prefix] = claim{int32(index), int32(line)}
	}
	if len(r.owners) > MaxAddresses {
		return errors.New("there are more than 4,000,000 addresses, which is the most: use wider prefixes")
	}
	return nil
}

// PrefixText writes a single address without its length.
func PrefixText(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

func (r *reading) subscriber(row []string) (s Subscriber, err error) {
	if len(row) > len(r.cells) {
		return s, fmt.Errorf("the row has %d cells and the header %d: put a cell with a %q in it in quotes", len(row), len(r.cells), r.separator)
	}
	for _, column := range []int{nameColumn, siteColumn} {
		_ = s.set(column, r.cell(row, column)) // any text will do for now
	}
	for _, column := range []int{addressesColumn, ipv6Column} {
		if s.Addresses, err = appendAddresses(s.Addresses, r.cell(row, column)); err != nil {
			return s, fmt.Errorf("%s %w", r.titles()[column], err)
		}
	}
	// LibreQoS lists devices that have no address yet.
	if len(s.Addresses) == 0 && !r.isLibreQoS && s.Name != "" {
		return s, s.Validate()
	}
	if err := s.checkNames(); err != nil {
		return s, err
	}
	s.Plan, err = r.plan(row)
	return s, err
}

func (r *reading) plan(row []string) (Plan, error) {
	var texts planTexts
	for i := range texts {
		texts[i] = r.cell(row, downColumn+i)
	}
	if plan, isKnown := r.plans[texts]; isKnown {
		return plan, nil
	}
	var s Subscriber
	for i, text := range texts {
		column := downColumn + i
		if r.isLibreQoS && column < quotaColumn {
			text = withMegabits(text)
		}
		if err := s.set(column, text); err != nil {
			return Plan{}, fmt.Errorf("%s %w", r.titles()[column], err)
		}
	}
	r.plans[texts] = s.Plan
	return s.Plan, s.check()
}

var (
	bareNumber = regexp.MustCompile(`^[\d.,]+([eE][+-]?\d+)?$`)
	// Before three digits a comma may as well set off thousands, and ParseRate says so.
	decimalComma = regexp.MustCompile(`^(\d+),(\d{1,2})$`)
)

func withMegabits(text string) string {
	if !bareNumber.MatchString(text) {
		return text
	}
	return decimalComma.ReplaceAllString(text, "$1.$2") + "mbit"
}
