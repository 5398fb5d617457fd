package subscriber

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nettb/nettb/policy"
)

// network reads LibreQoS's network.json token by token, so that a fault has its line.
type network struct {
	*sitesReading
	*json.Decoder
	text []byte
	// line is that of the offset counted.
	line, counted int
}

func (r *sitesReading) parseJSON(text []byte) error {
	n := &network{sitesReading: r, Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	err := n.readChildren("", 1)
	if err == nil && len(bytes.TrimSpace(text[n.InputOffset():])) > 0 {
		err = errors.New("there is more text after the last closing brace: remove it")
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends before its last closing brace: copy it again")
	} else if _, isSyntax := errors.AsType[*json.SyntaxError](err); isSyntax {
		err = fmt.Errorf("it is not valid JSON: %w", err)
	}
	if _, hasLine := errors.AsType[*lineError](err); err != nil && !hasLine {
		return &lineError{n.lineNow(), err}
	}
	return err
}

func (n *network) lineNow() int {
	offset := int(n.InputOffset())
	n.line, n.counted = n.line+bytes.Count(n.text[n.counted:offset], []byte("\n")), offset
	return n.line
}

// eachMember calls read with the decoder at each value of an object. A null has none.
func (n *network) eachMember(what string, read func(key string) error) error {
	switch start, err := n.Token(); {
	case err != nil || start == nil:
		return err
	case start != json.Delim('{'):
		return fmt.Errorf(`%s must be in braces, as in {"tower": {"downloadBandwidthMbps": 100, "uploadBandwidthMbps": 50}}`, what)
	}
	for n.More() {
		token, err := n.Token()
		if key, _ := token.(string); err == nil {
			err = read(key)
		}
		if err != nil {
			return err
		}
	}
	_, err := n.Token()
	return err
}

func (n *network) readChildren(parent string, level int) error {
	return n.eachMember("the sites", func(name string) error {
		name = strings.TrimSpace(name)
		// A file that is far too deep ends here. One a little too deep is refused with its path.
		if level > 2*policy.MaxLevels {
			return n.putParentsFirst()
		} else if err := n.add(Site{Name: name, Parent: parent}, n.lineNow()); err != nil {
			return err
		}
		return n.readSite(len(n.sites)-1, level)
	})
}

// readSite leaves a virtual site without rates, as LibreQoS does not shape one.
func (n *network) readSite(index, level int) error {
	var isVirtual bool
	name := n.sites[index].Name
	err := n.eachMember("site "+policy.Quote(name), func(key string) (err error) {
		if key == "children" {
			return n.readChildren(name, level+1)
		}
		var value json.RawMessage
		if err := n.Decode(&value); err != nil {
			return err
		}
		switch text := strings.Trim(string(value), `"`); key {
		case "downloadBandwidthMbps":
			n.sites[index].Down, err = parseMbps(text)
		case "uploadBandwidthMbps":
			n.sites[index].Up, err = parseMbps(text)
		case "virtual":
			isVirtual = isVirtual || text == "true"
		case "type":
			isVirtual = isVirtual || strings.EqualFold(text, "virtual")
		}
		if err != nil {
			return fmt.Errorf("site %s: %s %w", policy.Quote(name), key, err)
		}
		return nil
	})
	switch site := &n.sites[index]; {
	case isVirtual:
		site.Down, site.Up = policy.Rate{}, policy.Rate{}
	case site.Down.IsZero() || site.Up.IsZero():
		n.unlimited = append(n.unlimited, policy.Quote(name))
	}
	return err
}

// parseMbps takes 0 and null for no rate.
func parseMbps(text string) (policy.Rate, error) {
	if text == "null" || strings.Trim(text, "0.") == "" {
		return policy.Rate{}, nil
	}
	rate, err := policy.ParseRate(text + "mbit")
	if err != nil {
		return rate, fmt.Errorf("%s is not a rate: write a number of Mbit/s, from 0.001 to 1000000", policy.Quote(text))
	}
	return rate, nil
}
