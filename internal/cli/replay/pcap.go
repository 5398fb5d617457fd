package replay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/gopacket/gopacket/pcapgo"
)

const (
	pcapHeader, pcapLinkAt = 24, 20
	// The link type's word can also give the length of a frame check sequence, in 16-bit words.
	pcapHasChecksum, pcapChecksumShift = 1 << 26, 28
)

// pcapFile reads the classic format, in which all packets are of one link type.
type pcapFile struct {
	*pcapgo.Reader
	checksum int
}

func openPcap(file *bufio.Reader) (format, error) {
	header, err := file.Peek(pcapHeader)
	if err != nil {
		return nil, err
	}
	var p pcapFile
	link := binary.LittleEndian.Uint32(header[pcapLinkAt:])
	if isBigEndian := header[0] == 0xa1; isBigEndian {
		link = binary.BigEndian.Uint32(header[pcapLinkAt:])
	}
	if link&pcapHasChecksum != 0 {
		p.checksum = 2 * int(link>>pcapChecksumShift)
	}
	if p.Reader, err = pcapgo.NewReader(file); err != nil {
		return nil, err
	}
	if _, isKnown := unwrap(record{link: p.LinkType()}, nil); !isKnown {
		return nil, unknownLinkError(p.LinkType())
	}
	return p, nil
}

func (p pcapFile) read() (record, error) {
	data, info, err := p.ZeroCopyReadPacketData()
	if errors.Is(err, io.EOF) && info.CaptureLength > 0 {
		err = io.ErrUnexpectedEOF
	}
	return record{at: info.Timestamp, link: p.LinkType(), data: data, length: info.Length, checksum: p.checksum}, err
}
