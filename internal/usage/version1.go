package usage

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Release 0.2.0 saved to files of version 1, which are now only read. Each is text,
// with a line for each count and tabs between the fields. Times are in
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

// oldFile is what a file of version 1 holds.
type oldFile struct {
	// Lost, if set, is when an earlier file was found damaged.
	Lost     time.Time
	Quotas   []maps.QuotaCount
	Counters []oldCounters
}

// oldCounters are a subscriber's time of removal, and then what numbersOf lists.
type oldCounters struct {
	Name    string
	Numbers []int64
}

func decode(data []byte) (file oldFile, isWhole bool) {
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
	file = oldFile{Lost: maps.FromUnixNano(lost), Quotas: []maps.QuotaCount{}}
	for _, line := range lines[2:] {
		if !file.decodeLine(line) {
			return file, false
		}
	}
	return file, true
}

func (f *oldFile) decodeLine(line string) (isWhole bool) {
	quoted, rest, _ := strings.Cut(line, "\t")
	kind, rest, _ := strings.Cut(rest, "\t")
	name, err := strconv.Unquote(quoted)
	var room [quotaNumbers + maps.WindowSteps]int64
	numbers, isWhole := appendNumbers(room[:0], rest)
	if err != nil || !isWhole {
		return false
	} else if kind == numbersKind {
		f.Counters = append(f.Counters, oldCounters{name, slices.Clone(numbers)})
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
