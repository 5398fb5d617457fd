package replay

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/gopacket/gopacket/layers"
)

const (
	readBuffer = 256 << 10
	// Twice what BIG TCP can send. A record that claims more is damaged.
	longestPacket = 1 << 20

	gzipMagic = "\x1f\x8b"
)

// foreignFormats are files that hold a capture, each with the command that writes it out plain.
var foreignFormats = []struct{ magic, what, command string }{
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "zstd -dc FILE"},
	{"\x50\x2a\x4d\x18", "compressed with zstd", "zstd -dc FILE"}, // as pzstd starts a file
	{"\xfd7zXZ\x00", "compressed with xz", "xz -dc FILE"},
	{"\x04\x22\x4d\x18", "compressed with lz4", "lz4 -dc FILE"},
	{"BZh", "compressed with bzip2", "bzip2 -dc FILE"},
	{"PK\x03\x04", "a zip archive", "unzip -p FILE"},
	{"\x34\xcd\xb2\xa1", "in the modified pcap format", "tcpdump -r FILE -w -"},
	{"\xa1\xb2\xcd\x34", "in the modified pcap format", "tcpdump -r FILE -w -"},
}

// A FormatError refuses a file that cannot be replayed. Its text follows the file's name.
type FormatError string

func (e FormatError) Error() string { return string(e) }

// direction is which way a packet went, if the capture says.
type direction int

const (
	received direction = iota + 1
	sent
)

// A record is one packet of a capture. Its data is valid until the next one is read.
type record struct {
	at        time.Time
	link      layers.LinkType
	device    int // tells the capture's interfaces apart
	data      []byte
	length    int // before the snap length cut it
	checksum  int // the bytes of the link's frame check sequence, which length includes
	direction direction
}

// A format reads the records of one kind of file. It returns io.EOF at the end, and
// io.ErrUnexpectedEOF if that falls within a record.
type format interface{ read() (record, error) }

// capture reads a pcap or pcapng file, which may be compressed with gzip.
type capture struct{ format }

func openCapture(file io.Reader) (capture, error) {
	found, err := openFormat(bufio.NewReaderSize(file, readBuffer))
	if err != nil && !isFatal(err) {
		err = FormatError("is not a pcap or pcapng capture, or ends within its header; make one with `tcpdump -w FILE`")
	}
	return capture{found}, err
}

func openFormat(file *bufio.Reader) (format, error) {
	if startsWith(file, gzipMagic) {
		inner, err := gzip.NewReader(file)
		if err != nil {
			return nil, err
		}
		file = bufio.NewReaderSize(inner, readBuffer)
	}
	for _, foreign := range foreignFormats {
		if startsWith(file, foreign.magic) {
			return nil, FormatError(fmt.Sprintf("is %s; replay it with `%s | nettb replay - ...`", foreign.what, foreign.command))
		}
	}
	if startsWith(file, pcapngMagic) {
		return openPcapng(file)
	}
	return openPcap(file)
}

func startsWith(file *bufio.Reader, magic string) bool {
	start, _ := file.Peek(len(magic)) // the next read meets the same error
	return bytes.Equal(start, []byte(magic))
}

// isFatal tells an error that refuses the whole file from damage, which only ends it early.
func isFatal(err error) bool {
	return errors.As(err, new(*fs.PathError)) || errors.As(err, new(FormatError))
}

// next returns a record without its frame check sequence, which a device takes off as well.
func (c capture) next() (record, error) {
	r, err := c.read()
	if err != nil {
		return record{}, err
	}
	if r.length > longestPacket {
		return record{}, fmt.Errorf("a record of %d bytes claims a packet of %d", len(r.data), r.length)
	}
	r.length = max(r.length-r.checksum, 0)
	r.data = r.data[:min(len(r.data), r.length)]
	return r, nil
}
