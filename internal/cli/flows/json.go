package flows

import (
	"encoding/json"
	"io"
	"net/netip"
	"strconv"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/maps"
)

// WriteJSON writes {"flows":[...]}, one row to a line. It is several times as fast as encoding/json.
func WriteJSON(w io.Writer, rows []Row) error {
	if _, err := io.WriteString(w, `{"flows":[`); err != nil {
		return err
	}
	err := writeBlocks(w, len(rows), func(to []byte, first, end int) []byte {
		prefetch(rows[first:end])
		for i := first; i < end; i++ {
			if i > 0 {
				to = append(to, ',')
			}
			to = rows[i].appendJSON(append(to, '\n'))
		}
		return to
	})
	if err == nil {
		_, err = io.WriteString(w, "]}\n")
	}
	return err
}

// MarshalJSON implements json.Marshaler.
func (r Row) MarshalJSON() ([]byte, error) { return r.appendJSON(nil), nil }

func (r *Row) appendJSON(to []byte) []byte {
	o := append(object(to), '{')
	if r.Place != nil {
		o = o.text(`"target":`, r.Target).text(`"direction":`, r.Direction.String())
	}
	o = o.text(`"subscriber":`, r.SubscriberName())
	if r.Subscriber != nil {
		o = o.text(`"subscriber_label":`, r.Subscriber.Label)
	}
	o = o.text(`"site":`, r.SiteName()).text(`"rule":`, r.Rule)
	if r.Members == 0 {
		o = o.text(`"proto":`, r.Protocol())
	}
	o = o.endpoint(`"src":`, r.Src, `"sport":`, r.Sport, r.HasPorts).endpoint(`"dst":`, r.Dst, `"dport":`, r.Dport, r.HasPorts)
	o = o.ifSet(`"flows":`, uint64(r.Members)).counters(&r.Counters).text(`"limited_by":`, string(r.LimitedBy))
	if r.isHeldByName() {
		o = o.text(`"limited_by_name":`, r.Holder)
	}
	if r.Place != nil {
		o = o.live(r)
	}
	return o.end()
}

// object is a JSON object under way. Each member ends in a comma, and keys come quoted.
type object []byte

func (o object) live(r *Row) object {
	o = o.number(`"rate_bits_per_second":`, 8*r.Recent.Passed.Bytes).number(`"rate_packets_per_second":`, r.Recent.Passed.Packets)
	if r.Limit.Packets {
		o = o.ifSet(`"limit_packets_per_second":`, r.Limit.PerSecond)
	} else {
		o = o.ifSet(`"limit_bits_per_second":`, r.Limit.PerSecond)
	}
	o = o.ifSet(`"queue_delay_ns":`, uint64(r.QueueDelay))
	if r.Path != (maps.Path{}) {
		o = o.ifSet(`"rtt_us":`, uint64(r.Path.RTT().Microseconds())).number(`"retransmits":`, r.Path.Retransmits)
	}
	if r.Process != nil {
		o = o.text(`"process":`, r.Process.Name).number(`"pid":`, uint64(r.Process.PID))
	}
	return o
}

func (o object) counters(c *maps.Counters) object {
	o = o.count(`"passed":`, c.Passed).count(`"delayed":`, c.Delayed).count(`"dropped":`, c.Dropped)
	if c.HandedBack.Packets != 0 {
		o = o.count(`"handed_back":`, c.HandedBack)
	}
	if c.WouldDrop.Packets != 0 {
		o = o.count(`"would_drop":`, c.WouldDrop)
	}
	if c.WouldDelay.Packets != 0 {
		o = o.count(`"would_delay":`, c.WouldDelay)
	}
	return o.number(`"marked_packets":`, c.Marked)
}

func (o object) endpoint(key string, address netip.Addr, portKey string, port uint16, hasPort bool) object {
	if address.IsValid() {
		o = append(address.AppendTo(append(append(o, key...), '"')), `",`...)
	}
	if hasPort {
		o = o.number(portKey, uint64(port))
	}
	return o
}

func (o object) count(key string, c maps.Count) object {
	return append(append(o, key...).number(`{"packets":`, c.Packets).number(`"bytes":`, c.Bytes).end(), ',')
}

func (o object) number(key string, value uint64) object {
	return append(strconv.AppendUint(append(o, key...), value, 10), ',')
}

func (o object) ifSet(key string, value uint64) object {
	if value == 0 {
		return o
	}
	return o.number(key, value)
}

func (o object) text(key, value string) object {
	if value == "" {
		return o
	}
	o = append(o, key...)
	if isPlain(value) {
		return append(append(append(o, '"'), value...), `",`...)
	}
	quoted, _ := json.Marshal(value) // fails for no string
	return append(append(o, display.CleanJSON(quoted)...), ',')
}

func (o object) end() object { return append(o[:len(o)-1], '}') }

// isPlain reports whether text needs no escape, in JSON or in a terminal.
func isPlain(text string) bool {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			return false
		}
	}
	return true
}
