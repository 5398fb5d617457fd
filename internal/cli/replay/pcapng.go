package replay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/gopacket/gopacket/layers"
)

// gopacket's pcapng reader misreads times in powers of two, refuses version 1.2 and does not
// report frame check sequences. So the few blocks that a replay needs are read here.

const (
	pcapngMagic    = "\n\r\r\n"
	byteOrderMagic = 0x1a2b3c4d

	sectionBlock, interfaceBlock, oldPacketBlock, simplePacketBlock, packetBlock = 0x0a0d0d0a, 1, 2, 3, 6

	// A block has its type and length before its body, and its length again behind it.
	blockStart, blockEnd = 8, 4
	longestBlock         = 2 * longestPacket
	mostInterfaces       = 1 << 16

	resolutionOption, checksumOption, offsetOption = 9, 13, 14 // of an interface
	flagsOption                                    = 2         // of a packet
)

// fixedFields is the length of what comes first in the body of each block that is read.
var fixedFields = map[uint32]int{sectionBlock: 16, interfaceBlock: 8, oldPacketBlock: 20, packetBlock: 20}

// pcapngFile reads sections, each with its own byte order and interfaces.
type pcapngFile struct {
	file       *bufio.Reader
	order      binary.ByteOrder
	interfaces []pcapngInterface
	buffer     []byte
}

type pcapngInterface struct {
	link           layers.LinkType
	ticksPerSecond uint64
	offsetSeconds  int64
	checksum       int
}

func openPcapng(file *bufio.Reader) (format, error) {
	p := &pcapngFile{file: file}
	_, body, err := p.readBlock()
	if err != nil {
		return nil, err
	}
	return p, p.startSection(body)
}

func (p *pcapngFile) read() (record, error) {
	for {
		kind, body, err := p.readBlock()
		if err != nil {
			return record{}, err
		}
		switch kind {
		case sectionBlock:
			err = p.startSection(body)
		case interfaceBlock:
			err = p.addInterface(body)
		case packetBlock:
			return p.packet(p.order.Uint32(body), body)
		case oldPacketBlock:
			return p.packet(uint32(p.order.Uint16(body)), body)
		case simplePacketBlock:
			err = FormatError("has simple packet blocks, which record no times, and a replay needs each packet's time; " +
				"capture again with tcpdump or dumpcap")
		}
		if err != nil {
			return record{}, err
		}
	}
}

// readBlock returns a body that has all its fixed fields, or none for a kind that is skipped.
func (p *pcapngFile) readBlock() (kind uint32, body []byte, err error) {
	start, err := p.file.Peek(blockStart + blockEnd)
	if len(start) == 0 {
		return 0, nil, err
	} else if err != nil {
		return 0, nil, cutOff(err)
	}
	if string(start[:4]) == pcapngMagic {
		if p.order = binary.LittleEndian; p.order.Uint32(start[blockStart:]) != byteOrderMagic {
			p.order = binary.BigEndian
		}
	}
	kind, length := p.order.Uint32(start), p.order.Uint32(start[4:])
	fixed, isRead := fixedFields[kind]
	if length%4 != 0 || length < uint32(blockStart+fixed+blockEnd) || isRead && length > longestBlock {
		return 0, nil, fmt.Errorf("a block claims %d bytes", length)
	}
	skipped := uint32(blockStart)
	if !isRead {
		skipped = length - blockEnd
	}
	if _, err := p.file.Discard(int(skipped)); err != nil {
		return 0, nil, cutOff(err)
	}
	rest := int(length - skipped)
	p.buffer = slices.Grow(p.buffer[:0], rest)[:rest]
	if _, err := io.ReadFull(p.file, p.buffer); err != nil {
		return 0, nil, cutOff(err)
	}
	if p.order.Uint32(p.buffer[rest-blockEnd:]) != length {
		return 0, nil, errors.New("the two lengths of a block differ")
	}
	return kind, p.buffer[:rest-blockEnd], nil
}

func cutOff(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (p *pcapngFile) startSection(body []byte) error {
	if p.order.Uint32(body) != byteOrderMagic {
		return errors.New("a section has no byte order")
	}
	// Some programs write 1.2 for what is 1.0.
	if major, minor := p.order.Uint16(body[4:]), p.order.Uint16(body[6:]); major != 1 || minor != 0 && minor != 2 {
		return FormatError(fmt.Sprintf("is of pcapng version %d.%d, and replay reads 1.0; convert it with `editcap -F pcap`", major, minor))
	}
	p.interfaces = p.interfaces[:0]
	return nil
}

func (p *pcapngFile) addInterface(body []byte) error {
	found := pcapngInterface{link: layers.LinkType(p.order.Uint16(body)), ticksPerSecond: 1e6}
	for code, value := range p.options(body[fixedFields[interfaceBlock]:]) {
		switch {
		case code == resolutionOption && len(value) == 1:
			found.ticksPerSecond = ticksPerSecond(value[0])
		case code == offsetOption && len(value) == 8:
			found.offsetSeconds = int64(p.order.Uint64(value))
		case code == checksumOption && len(value) == 1:
			// The specification says bits, and its example is in bytes. Files have both.
			if found.checksum = int(value[0]); found.checksum >= 8 {
				found.checksum /= 8
			}
		}
	}
	if found.ticksPerSecond == 0 {
		return errors.New("an interface's unit of time is too small")
	} else if len(p.interfaces) == mostInterfaces {
		return fmt.Errorf("a section has more than %d interfaces", mostInterfaces)
	}
	p.interfaces = append(p.interfaces, found)
	return nil
}

// ticksPerSecond reads a power of ten, or with the top bit set of two. It returns 0 on overflow.
func ticksPerSecond(resolution byte) uint64 {
	const isBinary, largestPowerOfTen = 0x80, 19
	if resolution&isBinary != 0 {
		return 1 << (resolution &^ isBinary)
	} else if resolution > largestPowerOfTen {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (p *pcapngFile) packet(index uint32, body []byte) (record, error) {
	if index >= uint32(len(p.interfaces)) {
		return record{}, fmt.Errorf("a packet is of interface %d, which is not described", index)
	}
	source, captured, rest := p.interfaces[index], p.order.Uint32(body[12:]), body[fixedFields[packetBlock]:]
	if captured > uint32(len(rest)) {
		return record{}, fmt.Errorf("a block of %d bytes claims to hold %d", len(body), captured)
	}
	r := record{
		at:   source.timeOf(uint64(p.order.Uint32(body[4:]))<<32 | uint64(p.order.Uint32(body[8:]))),
		link: source.link, device: int(index), data: rest[:captured], checksum: source.checksum,
		// Some programs give less than they captured. The block's two lengths show that this is no damage.
		length: int(max(p.order.Uint32(body[16:]), captured)),
	}
	for code, value := range p.options(rest[aligned(int(captured)):]) {
		if code == flagsOption && len(value) == 4 {
			flags := p.order.Uint32(value)
			r.direction = direction(flags & 3)
			if checksum := int(flags >> 5 & 0xf); checksum != 0 {
				r.checksum = checksum
			}
		}
	}
	return r, nil
}

func (i pcapngInterface) timeOf(ticks uint64) time.Time {
	high, low := bits.Mul64(ticks%i.ticksPerSecond, uint64(time.Second))
	nanoseconds, remainder := bits.Div64(high, low, i.ticksPerSecond)
	if remainder > i.ticksPerSecond/2 {
		nanoseconds++
	}
	return time.Unix(int64(ticks/i.ticksPerSecond)+i.offsetSeconds, int64(nanoseconds))
}

// options yields each option's code and value. The list need not have an end marker.
func (p *pcapngFile) options(list []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for len(list) >= 4 {
			code, end := p.order.Uint16(list), 4+int(p.order.Uint16(list[2:]))
			if code == 0 || end > len(list) || !yield(code, list[4:end]) {
				return
			}
			list = list[aligned(end):]
		}
	}
}

func aligned(length int) int { return (length + 3) &^ 3 }
