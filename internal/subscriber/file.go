package subscriber

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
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
	// mostFaults is how many bad rows are named. A file with more has one fault in all of them.
	mostFaults = 1000
)

// File is a file of subscribers that has passed every check.
type File struct {
	Subscribers []Subscriber
	Warnings    []string
}

// Faults has an error for each bad row of a file, which names the file, the line and the cause.
type Faults []error

// Error is the first, and says how many follow.
func (f Faults) Error() string {
	if len(f) == 1 {
		return f[0].Error()
	}
	return fmt.Sprintf("%s (the first of %d faults)", f[0], len(f))
}

type lineError struct {
	line int
	error
}

// ReadFile reads nettb's own format or LibreQoS's. Its error is a [*policy.InvalidError] around [Faults].
func ReadFile(path string) (*File, error) {
	r := reading{plans: map[planTexts]Plan{}}
	text, err := readText(path, maxBytes)
	if err == nil {
		err = r.parse(text)
	}
	if err != nil {
		r.faults = append(r.faults, err)
	}
	if r.faults == nil {
		return &File{r.Subscribers, r.Warnings}, nil
	}
	for i, err := range r.faults {
		r.faults[i] = inFile(path, err)
	}
	return nil, &policy.InvalidError{Key: "subscribers", Err: r.faults}
}

// inFile puts a fault's file, and its line if it has one, in front of it.
func inFile(path string, err error) error {
	place := policy.Quote(path)
	if !strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' }) {
		place = path // in full, however long
	}
	if located, isLocated := errors.AsType[*lineError](err); isLocated {
		place = fmt.Sprintf("%s:%d", place, located.line)
	} else if unread, isUnread := errors.AsType[*os.PathError](err); isUnread {
		err = unread.Err
	}
	return fmt.Errorf("%s: %w", place, err)
}

func readText(path string, mostBytes int64) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a plain file, which nettb needs as it reads it again later")
	case info.Size() > mostBytes:
		return nil, fmt.Errorf("it is larger than %d MiB: split it between interfaces", mostBytes>>20)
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
	faults Faults
	plans  map[planTexts]Plan
	// These hold indexes of Subscribers, and lines has the first line of each.
	named  map[string]int
	owners map[Address]claim
	lines  []int
}

type claim struct{ subscriber, line int32 }

// parse returns a fault of the whole file, and notes those of single rows.
func (r *reading) parse(text []byte) (err error) {
	lines, err := countLines(text)
	if err != nil {
		return err
	}
	if r.header, text, err = findHeader(text); err != nil {
		return err
	}
	if lines > MaxRows {
		if lines, err = r.countRows(text); err != nil {
			return err
		}
	}
	r.named, r.owners, r.Subscribers = make(map[string]int, lines), make(map[Address]claim, 2*lines), make([]Subscriber, 0, lines)
	if unused := r.unused(); unused != nil {
		r.warnf("these columns of the subscribers' file are not used: %s", strings.Join(unused, ", "))
	}
	for row := range r.rows(text) {
		if row.err == nil {
			row.err = r.add(row.cells, row.line)
		}
		switch {
		case len(r.owners) > MaxAddresses:
			return &lineError{row.line, errors.New("there are more than 4,000,000 addresses, which is the most: use wider prefixes")}
		case row.err == nil:
		case len(r.faults) == mostFaults:
			return &lineError{row.line, errors.New("this is one bad row more than the thousand above, and the rest was not read")}
		default:
			r.faults = append(r.faults, &lineError{row.line, row.err})
		}
	}
	r.dropUnconnected()
	return nil
}

func (r *reading) warnf(format string, values ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, values...))
}

// dropUnconnected leaves out LibreQoS's circuits that have no address in any of their rows.
func (r *reading) dropUnconnected() {
	kept := r.Subscribers[:0]
	for i, s := range r.Subscribers {
		if s.HasAddress() {
			kept = append(kept, s)
		} else {
			r.warnf("circuit %s on line %d has no address, and is left out", policy.Quote(s.Name), r.lines[i])
		}
	}
	r.Subscribers = kept
}

// countRows refuses too long a file before any work is spent on its rows.
func (h *header) countRows(text []byte) (count int, err error) {
	for row := range h.rows(text) {
		if count++; count > MaxRows {
			return 0, &lineError{row.line, errors.New("there are more than 1,000,000 rows, which is the most: split them between interfaces")}
		}
	}
	return count, nil
}

func (r *reading) add(cells []string, line int) error {
	if isFence(cells) {
		r.warnf("line %d of the subscribers' file is the end of a Markdown block, and is left out: delete it", line)
		return nil
	}
	s, err := r.subscriber(cells, line)
	if err != nil || s.Name == "" {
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
		first.Addresses, first.MACs = append(first.Addresses, s.Addresses...), append(first.MACs, s.MACs...)
		if first.tidyAddresses(); s.Plan != first.Plan || s.Site != first.Site {
			r.warnf("circuit %s has other rates or another parent node on line %d than on line %d, which holds", policy.Quote(s.Name), line, r.lines[index])
		}
	}
	for _, address := range s.AllAddresses() {
		if first, isClaimed := r.owners[address]; isClaimed && int(first.subscriber) != index {
			return fmt.Errorf("%s claims %s, which %s has on line %d: give it to one of them",
				policy.Quote(s.Name), address, policy.Quote(r.Subscribers[first.subscriber].Name), first.line)
		}
		r.owners[address] = claim{int32(index), int32(line)}
	}
	return nil
}

// checkLength lets a last column of free text have separators in it. If that starts with a number,
// it is rather a rate that a separator further left has pushed there.
func (r *reading) checkLength(cells []string) error {
	titles, filled := len(withoutBlankEnd(r.cells)), len(withoutBlankEnd(cells))
	fits := filled <= len(r.cells)
	if r.endsInComment() && len(cells) > len(r.cells) {
		fits = !bareNumber.MatchString(strings.TrimSpace(cells[titles-1]))
	}
	if !fits {
		return fmt.Errorf("the row has %d cells and the header %d: put a cell with a %q in it in quotes", len(cells), len(r.cells), r.separator)
	}
	return nil
}

// subscriber returns one with no name for a row that is left out.
func (r *reading) subscriber(cells []string, line int) (s Subscriber, err error) {
	if err := r.checkLength(cells); err != nil {
		return s, err
	}
	for _, column := range []int{nameColumn, siteColumn, labelColumn} {
		_ = s.set(column, r.cell(cells, column)) // any text will do for now
	}
	for _, column := range []int{addressesColumn, ipv6Column} {
		ambiguity, err := s.addAddresses(r.cell(cells, column))
		if err == nil && ambiguity != nil && r.isLibreQoS {
			r.warnf("line %d gives its circuit the network, as LibreQoS does: %s", line, ambiguity)
		} else if err = cmp.Or(err, ambiguity); err != nil {
			return s, fmt.Errorf("%s %w", r.titles()[column], err)
		}
	}
	// LibreQoS lists devices that have no address yet, and makes a circuit of each that has no ID.
	switch {
	case !r.isLibreQoS && !s.HasAddress() && s.Name != "":
		return s, s.Validate()
	case r.isLibreQoS && s.Name == "" && !s.HasAddress():
		return s, nil
	case r.isLibreQoS && s.Name == "":
		s.Name = s.AllAddresses()[0].String()
	}
	if err := s.checkNames(); err != nil {
		return s, err
	}
	s.Plan, err = r.plan(cells)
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
		if r.isLibreQoS && (column < quotaColumn || column == peakColumn) {
			text = withMegabits(text)
		}
		if err := s.set(column, text); err != nil {
			return Plan{}, fmt.Errorf("%s %w", r.titles()[column], err)
		}
	}
	if err := s.check(); err != nil {
		return Plan{}, err
	}
	r.plans[texts] = s.Plan
	return s.Plan, nil
}

var (
	bareNumber = regexp.MustCompile(`^[\d.,]+([eE][+-]?\d+)?$`)
	// Before three digits a comma may as well set off thousands, and ParseRate says so.
	decimalComma = regexp.MustCompile(`^(\d+),(\d{1,2})$`)
)

func withMegabits(text string) string {
	if !bareNumber.MatchString(text) || isZero(text) {
		return text
	}
	return decimalComma.ReplaceAllString(text, "$1.$2") + "mbit"
}
