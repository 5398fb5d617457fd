package policy

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Overhead is what the line adds to each IP packet, in the words of tc-cake(8) with commas between
// them: "docsis", "pppoe-ptm,ether-vlan", "44,atm" or "18,mpu=64". With none, a packet costs its frame.
type Overhead string

// Framing is how a line cuts packets into cells.
type Framing uint8

// The framings.
const (
	NoCells Framing = iota + 1
	ATM             // 48 bytes travel in 53
	PTM             // 64 bytes travel in 65
)

// Line is what an Overhead means. The zero Line stands for no Overhead.
type Line struct {
	// Bytes are added to each IP packet, and the sum is raised to MPU, before the framing.
	Bytes, MPU int
	Framing    Framing
}

const (
	leastOverhead, mostOverhead = -64, 256
	mostMPU                     = 256
	vlanTagBytes                = 4
)

var namedLines = map[string]Line{
	"ethernet":        {38, 84, NoCells},
	"docsis":          {18, 64, NoCells},
	"pppoe-ptm":       {30, 0, PTM},
	"bridged-ptm":     {22, 0, PTM},
	"pppoa-vcmux":     {10, 0, ATM},
	"pppoa-llc":       {14, 0, ATM},
	"pppoe-vcmux":     {32, 0, ATM},
	"pppoe-llcsnap":   {40, 0, ATM},
	"bridged-vcmux":   {24, 0, ATM},
	"bridged-llcsnap": {32, 0, ATM},
	"ipoa-vcmux":      {8, 0, ATM},
	"ipoa-llcsnap":    {16, 0, ATM},
	"conservative":    {48, 0, ATM},
}

var namedFramings = map[string]Framing{"noatm": NoCells, "atm": ATM, "ptm": PTM}

// OverheadNames lists the kinds of line that have a name.
func OverheadNames() []string { return slices.Sorted(maps.Keys(namedLines)) }

// Cost returns the bytes that an IP packet of this length takes up on the line.
func (l Line) Cost(ipLength int) int {
	length := max(ipLength+l.Bytes, l.MPU)
	switch l.Framing {
	case ATM:
		return (length + 47) / 48 * 53
	case PTM:
		return length + (length+63)/64
	default:
		return length
	}
}

// Line returns what the overhead means, or the zero Line if it is not set or not valid.
func (o Overhead) Line() Line {
	line, _ := readLine(string(o))
	return line
}

func parseOverhead(text string) (Overhead, error) {
	words := overheadWords(text)
	// That is how cake says that a packet costs its frame, and how tc prints it.
	if slices.Contains(words, "raw") && !slices.ContainsFunc(words, func(word string) bool { return word != "raw" && word != "0" && word != "noatm" }) {
		return "", nil
	}
	_, err := readLine(text)
	return Overhead(strings.Join(words, ",")), err
}

// overheadWords also reads cake's "overhead 40" and "mpu 96".
func overheadWords(text string) []string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), ",", " ")), " ")
	return strings.Fields(strings.NewReplacer("overhead ", "", "mpu ", "mpu=").Replace(text))
}

// readLine takes the words in any order: one name or number, and what adjusts it.
func readLine(text string) (Line, error) {
	var bases []Line
	var framings []Framing
	var mpus []int
	tags := 0
	for _, word := range overheadWords(text) {
		bytes, notBytes := strconv.Atoi(word)
		mpuText, isMPU := strings.CutPrefix(word, "mpu=")
		switch {
		case namedLines[word] != Line{}:
			bases = append(bases, namedLines[word])
		case notBytes == nil:
			bases = append(bases, Line{Bytes: bytes, Framing: NoCells})
		case namedFramings[word] != 0:
			framings = append(framings, namedFramings[word])
		case word == "raw":
			return Line{}, refuse(text, "adds to raw, which is the frame as it is: count from the IP packet, with 14 bytes for Ethernet's header")
		case word == "ether-vlan":
			tags++
		case isMPU:
			mpu, err := strconv.Atoi(mpuText)
			if err != nil || mpu < 0 || mpu > mostMPU {
				return Line{}, refuse(text, "has a wrong mpu: write a number of bytes from 0 to %d, as in mpu=64", mostMPU)
			}
			mpus = append(mpus, mpu)
		default:
			return Line{}, refuse(text, "is not an overhead: write bytes, as in 44,atm or 18,mpu=64, or one of %s",
				strings.Join(OverheadNames(), ", "))
		}
	}
	switch {
	case len(bases) == 0:
		return Line{}, refuse(text, "does not say how many bytes the line adds: add a number or a name, as in 44,atm or pppoe-ptm")
	case len(bases) > 1 || len(framings) > 1 || len(mpus) > 1:
		return Line{}, refuse(text, "says one thing twice: keep one number or name, one of atm, ptm and noatm, and one mpu")
	}
	line := bases[0]
	if line.Bytes += tags * vlanTagBytes; line.Bytes < leastOverhead || line.Bytes > mostOverhead {
		return Line{}, refuse(text, "is out of range: a line adds from %d to %d bytes", leastOverhead, mostOverhead)
	}
	if len(framings) == 1 {
		line.Framing = framings[0]
	}
	if len(mpus) == 1 {
		line.MPU = mpus[0]
	}
	return line, nil
}

// checkOverhead refuses an overhead that no bucket would charge.
func (l Limit) checkOverhead() *InvalidError {
	countsBits := func(b Buckets) bool {
		return slices.ContainsFunc([]Rate{b.Shared.Rate, b.Flow.Rate, b.Quota.Over.Rate()}, func(r Rate) bool { return !r.IsZero() && !r.Packets })
	}
	if l.Overhead == "" || l.Subscribers.File != "" || l.Group != "" || countsBits(l.Buckets) ||
		slices.ContainsFunc(l.Rules, func(r Rule) bool { return countsBits(r.Buckets) }) {
		return nil
	}
	return invalid("overhead", "%s has no rate in bits or bytes to apply to: add one, or set overhead to none", l.Overhead)
}
