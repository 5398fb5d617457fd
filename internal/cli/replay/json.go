package replay

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strconv"

	"github.com/nettb/nettb/internal/cli/flows"
)

const writeBuffer = 64 << 10

// A Printer writes the packets as they come, if they are wanted, and then the report.
type Printer interface {
	Packet(Packet) error
	Report(Report) error
}

type jsonPrinter struct {
	out          *bufio.Writer
	listsPackets bool
	separator    string
}

// NewJSONPrinter prints one object. The packets come first in it, so that none has to be kept.
func NewJSONPrinter(w io.Writer, listsPackets bool) Printer {
	p := &jsonPrinter{out: bufio.NewWriterSize(w, writeBuffer), listsPackets: listsPackets, separator: "\n"}
	if listsPackets {
		_, _ = p.out.WriteString(`{"packets":[`) // it stays in the buffer
	}
	return p
}

func (p *jsonPrinter) Packet(packet Packet) error {
	if !p.listsPackets {
		return nil
	}
	line := append(append(p.out.AvailableBuffer(), p.separator...), `{"number":`...)
	line = strconv.AppendInt(line, int64(packet.Number), 10)
	line = append(append(append(line, `,"verdict":"`...), verdictOf(packet)...), `","delay_ns":`...)
	line = strconv.AppendInt(line, int64(packet.Delay), 10)
	p.separator = ",\n"
	_, err := p.out.Write(append(line, '}'))
	return err
}

func verdictOf(packet Packet) string {
	if packet.Dropped {
		return "dropped"
	}
	return "passed"
}

func (p *jsonPrinter) Report(report Report) error {
	object, err := json.Marshal(struct {
		Report
		Flows []flows.Row `json:"flows"`
	}{report, append([]flows.Row{}, flows.Rows(report.Flows)...)})
	if err != nil {
		return err
	}
	if p.listsPackets {
		_, _ = p.out.WriteString("],\n") // Flush reports its error
		object = bytes.TrimPrefix(object, []byte("{"))
	}
	_, _ = p.out.Write(append(object, '\n'))
	return p.out.Flush()
}
