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

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

const (
	readBuffer = 256 << 10
	// Twice what BIG TCP can send. A record that claims more is damaged.
	longestPacket = 1 << 20
)

var gzipMagic, pcapngMagic = []byte{0x1f, 0x8b}, []byte("\n\r\r\n")

// A FormatError refuses a file that cannot be replayed. It reads on from the file's name.
type FormatError string

func (e FormatError) Error() string { return string(e) }

// capture reads the records of a pcap or pcapng file.
type capture struct {
	source gopacket.ZeroCopyPacketDataSource
	link   layers.LinkType // of a pcap file; in pcapng each interface has its own
}

// A record's data is valid until the next one is read.
type record struct {
	at     time.Time
	link   layers.LinkType
	data   []byte
	length int // before the snap length cut it
}

func openCapture(file io.Reader) (*capture, error) {
	c, err := readHeader(bufio.NewReaderSize(file, readBuffer))
	switch {
	case isReadError(err):
		return nil, err
	case err != nil:
		return nil, FormatError("is not a pcap or pcapng capture, or ends within its header; make one with `tcpdump -w FILE`")
	case c.link != layers.LinkTypeEthernet:
		_, err = unwrap(record{link: c.link}, nil)
	}
	return c, err
}

func readHeader(file *bufio.Reader) (*capture, error) {
	if startsWith(file, gzipMagic) {
		inner, err := gzip.NewReader(file)
		if err != nil {
			return nil, err
		}
		file = bufio.NewReaderSize(inner, readBuffer)
	}
	if startsWith(file, pcapngMagic) {
		source, err := pcapgo.NewNgReader(file, pcapgo.NgReaderOptions{WantMixedLinkType: true})
		return &capture{source, layers.LinkTypeEthernet}, err
	}
	source, err := pcapgo.NewReader(file)
	if err != nil {
		return nil, err
	}
	return &capture{source, source.LinkType()}, nil
}

func startsWith(file *bufio.Reader, magic []byte) bool {
	start, _ := file.Peek(len(magic)) // the next read meets the same error
	return bytes.Equal(start, magic)
}

func isReadError(err error) bool { return errors.As(err, new(*fs.PathError)) }

// next returns io.EOF at the end, and io.ErrUnexpectedEOF if that falls within a record.
func (c *capture) next() (record, error) {
	data, info, err := c.source.ZeroCopyReadPacketData()
	switch {
	case errors.Is(err, io.EOF) && info.CaptureLength > 0:
		return record{}, io.ErrUnexpectedEOF
	case err != nil:
		return record{}, err
	case info.Length > longestPacket || info.Length < len(data):
		return record{}, fmt.Errorf("a record of %d bytes claims a packet of %d", len(data), info.Length)
	case info.Timestamp.IsZero():
		return record{}, FormatError("has packets with no time (simple packet blocks); capture again with tcpdump or dumpcap")
	}
	r := record{at: info.Timestamp, link: c.link, data: data, length: info.Length}
	if len(info.AncillaryData) > 0 {
		r.link, _ = info.AncillaryData[0].(layers.LinkType)
	}
	return r, nil
}
