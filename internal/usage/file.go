package usage

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// The file is text, with a line for each count and tabs between the fields. Times are in
// nanoseconds since 1970, or 0. The last line has the CRC-32 of all before it.
//
//	nettb usage 1
//	LOST
//	"NAME"  fixed|sliding|day|week|month  LENGTH|RESET-DAY  READ  ENDS  LEFT  LOST  SPENT...
//	"NAME"  tally  NUMBERS...
//	end CRC
const (
	fileHeader  = "nettb usage "
	fileVersion = 1
	fileTrailer = "end %08x\n"
	numbersKind = "tally"
	// The count of numbers that come before SPENT on a line.
	quotaNumbers = 5
)

// ErrDamaged means that a file was read, and cannot be understood.
var ErrDamaged = errors.New("is damaged")

// File is the counts that outlast a reboot.
type File struct {
	// Lost, if set, is when an earlier file was found damaged.
	Lost     time.Time
	Quotas   []maps.QuotaCount
	Counters []Numbers
}

// Numbers is numbers that are kept under a name, and that mean nothing to this package.
type Numbers struct {
	Name    string
	Numbers []int64
}

// ReadFile reads a file. One that does not exist is empty.
func ReadFile(path string) (File, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return File{}, nil
	} else if err != nil {
		return File{}, err
	}
	file, isWhole := decode(data)
	if !isWhole {
		return File{}, fmt.Errorf("%s %w, or of a later nettb", path, ErrDamaged)
	}
	return file, nil
}

// Write replaces the file in one step that outlasts a power cut. It makes the folder if need be.
func (f File) Write(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(f.encode())
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (f File) encode() []byte {
	const usualLine = 100
	data := make([]byte, 0, usualLine*(len(f.Quotas)+1))
	data = fmt.Appendf(data, "%s%d\n%d\n", fileHeader, fileVersion, maps.UnixNano(f.Lost))
	for i := range f.Quotas {
		count := &f.Quotas[i]
		kind, size := string(count.Window.Calendar), int64(count.Window.ResetDay)
		if kind == "" {
			if kind, size = "fixed", int64(count.Window.Length); count.Window.IsSliding {
				kind = "sliding"
			}
		}
		data = append(append(strconv.AppendQuote(data, count.Name), '\t'), kind...)
		for _, number := range []int64{size, maps.UnixNano(count.Read), maps.UnixNano(count.Ends), maps.UnixNano(count.Left), maps.UnixNano(count.Lost)} {
			data = strconv.AppendInt(append(data, '\t'), number, 10)
		}
		for _, spent := range count.Spent {
			data = strconv.AppendInt(append(data, '\t'), int64(spent), 10)
		}
		data = append(data, '\n')
	}
	for _, saved := range f.Counters {
		data = append(strconv.AppendQuote(data, saved.Name), "\t"+numbersKind...)
		for _, number := range saved.Numbers {
			data = strconv.AppendInt(append(data, '\t'), number, 10)
		}
		data = append(data, '\n')
	}
	return fmt.Appendf(data, fileTrailer, crc32.ChecksumIEEE(data))
}

func decode(data []byte) (file File, isWhole bool) {
	body := data[:bytes.LastIndex(data, []byte("\nend "))+1]
	if string(data[len(body):]) != fmt.Sprintf(fileTrailer, crc32.ChecksumIEEE(body)) {
		return file, false
	}
	lines := strings.Split(strings.TrimSuffix(string(body), "\n"), "\n")
	if len(lines) < 2 || lines[0] != fileHeader+strconv.Itoa(fileVersion) {
		return file, false
	}
	lost, err := strconv.ParseInt(lines[1], 10, 64)
	if err != nil {
		return file, false
	}
	file = File{Lost: maps.FromUnixNano(lost), Quotas: []maps.QuotaCount{}}
	for _, line := range lines[2:] {
		if !file.decodeLine(line) {
			return file, false
		}
	}
	return file, true
}

func (f *File) decodeLine(line string) (isWhole bool) {
	quoted, rest, _ := strings.Cut(line, "\t")
	kind, rest, _ := strings.Cut(rest, "\t")
	name, err := strconv.Unquote(quoted)
	var room [quotaNumbers + maps.WindowSteps]int64
	numbers, isWhole := appendNumbers(room[:0], rest)
	if err != nil || !isWhole {
		return false
	} else if kind == numbersKind {
		f.Counters = append(f.Counters, Numbers{name, slices.Clone(numbers)})
		return true
	}
	count, isWhole := decodeQuota(name, kind, numbers)
	f.Quotas = append(f.Quotas, count)
	return isWhole
}

func decodeQuota(name, kind string, numbers []int64) (count maps.QuotaCount, isWhole bool) {
	if len(numbers) <= quotaNumbers {
		return count, false
	}
	count = maps.QuotaCount{
		Name: name, Read: maps.FromUnixNano(numbers[1]), Ends: maps.FromUnixNano(numbers[2]), Left: maps.FromUnixNano(numbers[3]), Lost: maps.FromUnixNano(numbers[4]),
	}
	if period := policy.Period(kind); period.IsCalendar() {
		count.Window, isWhole = maps.Window{Calendar: period, ResetDay: uint8(numbers[0])}, (period == policy.Month) == (numbers[0] >= 1 && numbers[0] <= 31)
	} else {
		count.Window = maps.Window{IsSliding: kind == "sliding", Length: time.Duration(numbers[0])}
		isWhole = numbers[0] > 0 && (kind == "sliding" || kind == "fixed")
	}
	for _, spent := range numbers[quotaNumbers:] {
		count.Spent = append(count.Spent, uint64(spent))
	}
	return count, isWhole && len(count.Spent) == count.Window.Steps()
}

func appendNumbers(numbers []int64, fields string) (_ []int64, isWhole bool) {
	for field := range strings.SplitSeq(fields, "\t") {
		number, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, number)
	}
	return numbers, true
}
