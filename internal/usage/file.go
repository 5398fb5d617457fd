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

	"github.com/nettb/nettb/policy"
)

// The file is text, with a line for each meter and tabs between the fields. Times are in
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
	tallyKind   = "tally"
	// The count of numbers that come before SPENT on a line.
	meterNumbers = 5
)

// ErrDamaged means that a file was read, and cannot be understood.
var ErrDamaged = errors.New("is damaged")

// File is the meters that outlast a reboot.
type File struct {
	// Lost, if set, is when an earlier file was found damaged.
	Lost    time.Time
	Meters  []Meter
	Tallies []Tally
}

// Tally is numbers that are kept under a name, and that mean nothing to this package.
type Tally struct {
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

// UnixNano is t.UnixNano, but 0 for the zero time.
func UnixNano(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

// FromUnixNano is the reverse of UnixNano.
func FromUnixNano(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds)
}

func (f File) encode() []byte {
	const usualLine = 100
	data := make([]byte, 0, usualLine*(len(f.Meters)+1))
	data = fmt.Appendf(data, "%s%d\n%d\n", fileHeader, fileVersion, UnixNano(f.Lost))
	for i := range f.Meters {
		meter := &f.Meters[i]
		kind, size := string(meter.Window.Calendar), int64(meter.Window.ResetDay)
		if kind == "" {
			if kind, size = "fixed", int64(meter.Window.Length); meter.Window.IsSliding {
				kind = "sliding"
			}
		}
		data = append(append(strconv.AppendQuote(data, meter.Name), '\t'), kind...)
		for _, number := range []int64{size, UnixNano(meter.Read), UnixNano(meter.Ends), UnixNano(meter.Left), UnixNano(meter.Lost)} {
			data = strconv.AppendInt(append(data, '\t'), number, 10)
		}
		for _, spent := range meter.Spent {
			data = strconv.AppendInt(append(data, '\t'), int64(spent), 10)
		}
		data = append(data, '\n')
	}
	for _, tally := range f.Tallies {
		data = append(strconv.AppendQuote(data, tally.Name), "\t"+tallyKind...)
		for _, number := range tally.Numbers {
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
	file = File{Lost: FromUnixNano(lost), Meters: []Meter{}}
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
	var room [meterNumbers + Steps]int64
	numbers, isWhole := appendNumbers(room[:0], rest)
	if err != nil || !isWhole {
		return false
	} else if kind == tallyKind {
		f.Tallies = append(f.Tallies, Tally{name, slices.Clone(numbers)})
		return true
	}
	meter, isWhole := decodeMeter(name, kind, numbers)
	f.Meters = append(f.Meters, meter)
	return isWhole
}

func decodeMeter(name, kind string, numbers []int64) (meter Meter, isWhole bool) {
	if len(numbers) <= meterNumbers {
		return meter, false
	}
	meter = Meter{
		Name: name, Read: FromUnixNano(numbers[1]), Ends: FromUnixNano(numbers[2]), Left: FromUnixNano(numbers[3]), Lost: FromUnixNano(numbers[4]),
	}
	if period := policy.Period(kind); period.IsCalendar() {
		meter.Window, isWhole = Window{Calendar: period, ResetDay: uint8(numbers[0])}, (period == policy.Month) == (numbers[0] >= 1 && numbers[0] <= 31)
	} else {
		meter.Window = Window{IsSliding: kind == "sliding", Length: time.Duration(numbers[0])}
		isWhole = numbers[0] > 0 && (kind == "sliding" || kind == "fixed")
	}
	for _, spent := range numbers[meterNumbers:] {
		meter.Spent = append(meter.Spent, uint64(spent))
	}
	return meter, isWhole && len(meter.Spent) == meter.Window.steps()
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
