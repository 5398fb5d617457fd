package subscriber

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/nettb/nettb/policy"
)

func read(t *testing.T, text string) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plans.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadFile(path)
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func rates(rate, minimum uint64) Rates {
	return Rates{policy.Rate{PerSecond: rate}, policy.Rate{PerSecond: minimum}}
}

var two = []Subscriber{
	{"flat 12", prefixes("100.64.0.12/32", "fd00:12::/56"), "tower-a", Plan{Down: rates(20e6, 2e6), Up: rates(2.5e6, 0)}},
	{"=1+1", prefixes("100.64.3.0/29"), "", Plan{Down: rates(100e6, 0), Up: rates(20e6, 0)}},
}

const clean = `name,addresses,down,up,min-down,site
flat 12,"100.64.0.12, fd00:12::/56",20mbit,2.5mbit,2mbit,tower-a
=1+1,100.64.3.0/29,100mbit,20mbit,,
`

const libreQoS = `# from billing
Circuit ID,Circuit Name,Device ID,Device Name,Parent Node,MAC,IPv4,IPv6,Download Min Mbps,Upload Min Mbps,Download Max Mbps,Upload Max Mbps,Comment
flat 12,"Flat 12, Mill Lane",d-1,router,tower-a,,"100.64.0.12, 100.64.0.12/32",,2,0,20,2.5,
=1+1,Other,d-3,router,,,100.64.3.0/29,,,,100,20.0,"said ""hi""
twice"
flat 12,"Flat 12, Mill Lane",d-2,second,tower-a,02:00:00:00:00:12,,fd00:12::/56,2,0,20,2.5,
flat 12,"Flat 12, Mill Lane",d-4,not yet connected,tower-a,,,,2,0,20,2.5,
`

func TestEveryWayToSaveAFileGivesTheSameSubscribers(t *testing.T) {
	semicolons := "Name;Addresses;Down;Up;Min Down;Site\nflat 12;100.64.0.12, fd00:12::/56;20 Mbit/s;2.5 Mbit/s;2mbit;tower-a\n=1+1;100.64.3.0/29;100mbit;20mbit;0;none\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(semicolons, ";", "\t"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":            clean,
		"no last newline":  strings.TrimSpace(clean),
		"CRLF and a mark":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"returns alone":    strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":       semicolons,
		"tabs":             strings.ReplaceAll(semicolons, ";", "\t"),
		"UTF-16":           utf16,
		"title":            "sep=;\n\"Plans\", 5\" thick, by name;;;\n;;;\n" + semicolons + ";;;;;\n \n",
		"comments":         "# name,addresses,up\n" + strings.Replace(clean, "\n=", "\n#old,10.0.0.1,\"x\n  # indented\n\"# quoted, by a spreadsheet\",,\n=", 1),
		"a header again":   strings.Replace(clean, "\n=", "\nname,addresses,down,up,min-down,site\n=", 1),
		"order and spaces": "UP, min_down, site, Down, NAME , addresses,\n2.5mbit, 2mbit, tower-a, 20mbit, flat 12 , \"fd00:12::1/56 100.64.0.12\",\n20mbit,,,100mbit,=1+1,100.64.3.0/29\n",
		"LibreQoS":         libreQoS,
		"later LibreQoS": "Circuit ID;Circuit Name;Device ID;Device Name;Parent Node;Parent Node ID;Anchor Node ID;MAC;IPv4;IPv6;" +
			"Download Min Mbps;Upload Min Mbps;Download Max Mbps;Upload Max Mbps;Comment;sqm\n" +
			"flat 12;;;;tower-a;n1;n2;;100.64.0.12;fd00:12::/56;2;0,0;20;2,5;;cake\n=1+1;;;;;;;;100.64.3.0/29;;0;0;100;20;;\n",
	} {
		file, err := read(t, text)
		if assert.NoError(t, err, name) {
			assert.Equal(t, File{Subscribers: two}, *file, name)
		}
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	const header = "A title\n\nname,addresses,down,min-down,quota,over-quota\n# comment\nfirst,\"10.0.0.1, fd00::/64\",1mbit\n"
	const slowed = "name,addresses,down,up,quota,over-quota\na,::1,2mbit,1mbit,1GB/day,"
	for text, message := range map[string]string{
		header + "b,fd00::5/64,1mbit":            ":6: b claims fd00::/64, which first has on line 5",
		header + "b,::ffff:10.0.0.1,1mbit":       ":6: b claims 10.0.0.1, which first",
		header + "b,10.0.0.2,1mbit,2mbit":        ":6: min-down 2mbit is above down 1mbit",
		header + "b,10.0.0.2,100":                ":6: down 100 has no unit",
		header + "b,10.0.0.2,100mbps":            ":6: down 100mbps is ambiguous",
		header + "b,10.0.0.2,100pps":             ":6: down 100pps counts packets",
		header + "b,10.0.0.2,":                   ":6: down and up are both missing",
		header + "b,,1mbit":                      ":6: addresses is missing",
		header + ",10.0.0.2,1mbit":               ":6: name is missing",
		header + "first,10.0.0.2,1mbit":          ":6: name first is already on line 5",
		header + "b,10.0.0.256,1mbit":            ":6: addresses 10.0.0.256 is not an address",
		header + "b,10.0.0.2,1mbit,,1TB":         ":6: quota 1TB is not a quota",
		header + "b,10.0.0.2,1mbit,,9p/day":      ":6: quota 9p/day counts packets",
		header + "b,10.0.0.2,1mbit,,,1kbit":      ":6: over-quota 1kbit has no quota",
		header + "b,10.0.0.2,::2,1mbit,,1GB/d,x": ":6: the row has 7 cells and the header 6",
		header + "\"b,10.0.0.2,1mbit\nc,::1,1M":  ":6: a quote is out of place",
		header + "M\xfcller,10.0.0.2,1mbit":      `:6: name "M\xfcller" is not UTF-8`,
		header + "a\x1b[2J,10.0.0.2,1mbit":       `:6: name "a\x1b[2J" has a line break, a control character`,
		libreQoS + "c,,,,,,::1,,3,0,2,1":         ":8: min-down 3mbit is above down 2mbit",
		libreQoS + `c,,,,,,::1,,,,"1,000",1`:     ":8: Download Max Mbps 1,000mbit is ambiguous",
		slowed + "2mbit":                         ":2: over-quota 2mbit is below neither down nor up",
		"name,down,up\n":                         ":1: the header has no column addresses",
		"name,addresses,down,Down\n":             ":1: the header has the column down twice",
		"a,10.0.0.1,1mbit\n":                     ": there is no header",
		"":                                       ": there is no header",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, "plans.csv"+message)
		assert.ErrorAs(t, err, new(*policy.InvalidError))
	}
	_, err := ReadFile(t.TempDir())
	assert.ErrorContains(t, err, "not a plain file")
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	file, err := read(t, "name,addresses,down,qouta\na,::1,1mbit,1GB/day\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"these columns of the subscribers' file are not used: qouta"}, file.Warnings)

	file, err = read(t, libreQoS+"flat 12,,,,tower-a,,,,2,0,5E+01,2.5\n,a note\nTotal,,,,,,,,,,170,25\n")
	require.NoError(t, err)
	assert.Equal(t, two, file.Subscribers)
	assert.Equal(t, []string{
		`circuit "flat 12" has other rates or another parent node on line 8 than on line 3, which holds`,
		"circuit Total on line 10 has no address, and is left out",
	}, file.Warnings)
}

func TestTooManyRowsAreRefusedBeforeAnyIsRead(t *testing.T) {
	_, err := read(t, "name,addresses,down\n"+strings.Repeat("x\n", MaxRows+1))
	assert.ErrorContains(t, err, fmt.Sprintf(":%d: there are more than 1,000,000 rows", MaxRows+2))

	file, err := read(t, clean+strings.Repeat("\n", MaxRows))
	require.NoError(t, err, "a blank line is no row")
	assert.Len(t, file.Subscribers, 2)
}

func TestLinesReadBack(t *testing.T) {
	rich := two[0]
	for _, setting := range [][2]string{{"quota", "1.5TB/month"}, {"over-quota", "5mbit"}, {"reset-day", "15"}, {"min-up", "1234567bit"}} {
		require.NoError(t, rich.Set(setting[0], setting[1]))
	}
	for _, s := range []Subscriber{rich, two[0], two[1]} {
		require.NoError(t, s.Validate())
		again, err := NewLines().Decode(NewLines().Encode(&s))
		require.NoError(t, err)
		assert.Equal(t, s, again)
	}
	rich.Quota.Window = policy.Sliding
	assert.ErrorContains(t, rich.Validate(), "a subscriber's cannot have")
}
