package subscriber

import (
	"errors"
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
	{Name: "flat 12", Addresses: prefixes("100.64.0.12/32", "fd00:12::/56"), Site: "tower-a", Plan: Plan{Down: rates(20e6, 2e6), Up: rates(2.5e6, 0)}},
	{Name: "=1+1", Addresses: prefixes("100.64.3.0/29"), Plan: Plan{Down: rates(100e6, 0), Up: rates(20e6, 0)}},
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

func withoutLabels(file *File) File {
	for i := range file.Subscribers {
		file.Subscribers[i].Label = ""
	}
	return *file
}

func TestEveryWayToSaveAFileGivesTheSameSubscribers(t *testing.T) {
	semicolons := "Name;Addresses;Down;Up;Min Down;Site\nflat 12;100.64.0.12, fd00:12::/56;20 Mbit/s;2.5 Mbit/s;2mbit;tower-a\n=1+1;100.64.3.0/29;100mbit;20mbit;0;none\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(semicolons, ";", "\t"))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"clean":              clean,
		"no last newline":    strings.TrimSpace(clean),
		"CRLF and a mark":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"returns alone":      strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":         semicolons,
		"tabs":               strings.ReplaceAll(semicolons, ";", "\t"),
		"UTF-16":             utf16,
		"title":              "sep=;\n\"Plans\", 5\" thick, by name;;;\n;;;\n" + semicolons + ";;;;;\n \n",
		"comments":           "# name,addresses,up\n" + strings.Replace(clean, "\n=", "\n#old,10.0.0.1,\"x\n  # indented\n\"# quoted, by a spreadsheet\",,\n=", 1),
		"a header again":     strings.Replace(clean, "\n=", "\nname,addresses,down,up,min-down,site\n=", 1),
		"order and spaces":   "UP, min_down, site, Down, NAME , addresses,\n2.5mbit, 2mbit, tower-a, 20mbit, flat 12 , \"fd00:12::/56 100.64.0.12\",\n20mbit,,,100mbit,=1+1,100.64.3.0/29\n",
		"LibreQoS":           libreQoS,
		"no units in titles": strings.ReplaceAll(libreQoS, " Mbps", ""),
		"titles as code":     strings.NewReplacer("Download Max Mbps", "download_max", "Upload Max Mbps", "Upload Max (Mbps)").Replace(libreQoS),
		"loose text":         strings.NewReplacer("router,tower", `19" rack,tower`, "20,2.5,\n", "20,2.5,due in May, or June,\n").Replace(libreQoS),
		"later LibreQoS": "Circuit ID;Circuit Name;Device ID;Device Name;Parent Node;Parent Node ID;Anchor Node ID;MAC;IPv4;IPv6;" +
			"Download Min Mbps;Upload Min Mbps;Download Max Mbps;Upload Max Mbps;Comment;sqm\n" +
			"flat 12;;;;tower-a;n1;n2;;100.64.0.12;fd00:12::/56;2;0,0;20;2,5;;cake\n=1+1;;;;;;;;100.64.3.0/29;;0;0;100;20;;\n",
	} {
		file, err := read(t, text)
		if assert.NoError(t, err, name) {
			assert.Equal(t, File{Subscribers: two}, withoutLabels(file), name)
		}
	}
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	const header = "A title\n\nname,addresses,down,min-down,quota,over-quota\n# comment\nfirst,\"10.0.0.1, fd00::/64\",1mbit\n"
	const boosted = "name,addresses,down,burst,peak\na,::1,2mbit,"
	const slowed = "name,addresses,down,up,quota,over-quota\na,::1,2mbit,1mbit,1GB/day,"
	for text, message := range map[string]string{
		header + "b,fd00::/64,1mbit":                                   ":6: b claims fd00::/64, which first has on line 5",
		header + "b,::ffff:10.0.0.1,1mbit":                             ":6: b claims 10.0.0.1, which first",
		header + "b,10.0.0.2,1mbit,2mbit":                              ":6: min-down 2mbit is above down 1mbit",
		header + "b,10.0.0.2,100":                                      ":6: down 100 has no unit",
		header + "b,10.0.0.2,100mbps":                                  ":6: down 100mbps is ambiguous",
		header + "b,10.0.0.2,100pps":                                   ":6: down 100pps counts packets",
		header + "b,10.0.0.2,0":                                        ":6: down 0 may mean no limit or no traffic: write none",
		header + "b,10.0.1.11/24,1mbit":                                ":6: addresses 10.0.1.11/24 may be one address or a whole network: write 10.0.1.11 for the address, or 10.0.1.0/24 for",
		header + "b,10.0.0.9-10.0.0.5,1mbit":                           ":6: addresses 10.0.0.9-10.0.0.5 is not a range",
		header + "b,10.0.0.5-9,1mbit":                                  ":6: addresses 10.0.0.5-9 is not a range",
		header + "b,ff:ff:ff:ff:ff:ff,1mbit":                           ":6: addresses ff:ff:ff:ff:ff:ff is not the MAC address of one device",
		header + "b,10.0.0.2,1mbit" + strings.Repeat(",", longestLine): ":6: the line is over 4 MiB long",
		boosted + "50MB,":                                              ":2: burst 50MB has no peak",
		boosted + ",9mbit":                                             ":2: peak 9mbit has no burst",
		boosted + "50MB,2mbit":                                         ":2: peak 2mbit is above neither",
		boosted + "9TB,9mbit":                                          ":2: burst 9TB would take over 30 days",
		libreQoS + "c,Lee, Ann,,,,,::1,,1,1,20,5,":                     ":8: the row has 14 cells and the header 13",
		"name,addresses,download,upload\n":                             ":1: the header has no column down or up: add one, or rename one of those that are not used: download (did you mean down?)",
		header + "b,,1mbit":                                            ":6: addresses is missing",
		header + ",10.0.0.2,1mbit":                                     ":6: name is missing",
		header + "first,10.0.0.2,1mbit":                                ":6: name first is already on line 5",
		header + "b,10.0.0.256,1mbit":                                  ":6: addresses 10.0.0.256 is not an address",
		header + "b,10.0.0.2,1mbit,,1TB":                               ":6: quota 1TB is not a quota",
		header + "b,10.0.0.2,1mbit,,9p/day":                            ":6: quota 9p/day counts packets",
		header + "b,10.0.0.2,1mbit,,,1kbit":                            ":6: over-quota 1kbit has no quota",
		header + "b,10.0.0.2,::2,1mbit,,1GB/d,x":                       ":6: the row has 7 cells and the header 6",
		header + "\"b,10.0.0.2,1mbit\nc,::1,1M":                        ":6: a quote is out of place",
		header + "M\xfcller,10.0.0.2,1mbit":                            `:6: name "M\xfcller" is not UTF-8`,
		header + "a\x1b[2J,10.0.0.2,1mbit":                             `:6: name "a\x1b[2J" has a line break, a control character`,
		libreQoS + "c,,,,,,::1,,3,0,2,1":                               ":8: min-down 3mbit is above down 2mbit",
		libreQoS + `c,,,,,,::1,,,,"1,000",1`:                           ":8: Download Max Mbps 1,000mbit is ambiguous",
		slowed + "2mbit":                                               ":2: over-quota 2mbit is below neither down nor up",
		"name,down,up\n":                                               ":1: the header has no column addresses",
		"name,addresses,down,Down\n":                                   ":1: the header has the column down twice",
		"a,10.0.0.1,1mbit\n":                                           ": there is no header",
		"":                                                             ": there is no header",
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, "plans.csv"+message)
		assert.ErrorAs(t, err, new(*policy.InvalidError))
	}
	_, err := ReadFile(t.TempDir())
	assert.ErrorContains(t, err, "not a plain file")
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	file, err := read(t, "name,addresses,down,qouta,upload,notes\na,::1,1mbit,1GB/day\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"these columns of the subscribers' file are not used: qouta (did you mean quota?), upload (did you mean up?), notes"}, file.Warnings)

	file, err = read(t, libreQoS+"flat 12,,,,tower-a,,,,2,0,5E+01,2.5\n,a note\nTotal,,,,,,,,,,170,25\n")
	require.NoError(t, err)
	assert.Equal(t, two, withoutLabels(file).Subscribers)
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
	for _, setting := range [][2]string{{"quota", "1.5TB/month"}, {"over-quota", "5mbit"}, {"reset-day", "15"}, {"min-up", "1234567bit"},
		{"burst", "10s"}, {"peak", "1gbit"}, {"suspended", "yes"}, {"label", "Flat\t12"}, {"addresses", "::1 02-00-5E-10-00-01"}} {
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

func TestALineWithoutTheLaterColumnsIsAsItWasStored(t *testing.T) {
	assert.Equal(t, "=1+1\t100.64.3.0/29 \t\t100mbit\t20mbit\t\t\t\t\t", NewLines().Encode(&two[1]))
}

func TestEveryBadRowIsNamed(t *testing.T) {
	_, err := read(t, "name,addresses,down,min-down\na,::1,1mbit,2mbit\nb,::2,1mbit\nc,::3,1mbit,2mbit\n\"d\"x,::4\ne,::2\n")
	faults, _ := errors.AsType[Faults](err)
	assert.ErrorContains(t, err, "(the first of 4 faults)")
	assert.Regexp(t, `^\S+:2: min-down .*\n\S+:4: min-down .*\n\S+:5: a quote .*\n\S+:6: e claims .*$`, errors.Join(faults...).Error())
}

func TestSubscribersWithNoRates(t *testing.T) {
	for _, text := range []string{"name,addresses,quota\n%s\n", "name,addresses,quota,down,up\n%s,none,none\n", "```csv\nname,addresses,quota,down\n%s,\n```\n"} {
		file, err := read(t, fmt.Sprintf(text, "tv,02:00:5E:10:00:01 10.0.0.5 - 10.0.0.9 fd00::ffff-fd00::1:1,3GB/week"))
		require.NoError(t, err)
		want := Subscriber{
			Name: "tv", MACs: []policy.MAC{{2, 0, 0x5e, 0x10, 0, 1}},
			Addresses: prefixes("10.0.0.5/32", "10.0.0.6/31", "10.0.0.8/31", "fd00::ffff/128", "fd00::1:0/127"),
		}
		require.NoError(t, want.Set("quota", "3GB/week"))
		assert.Equal(t, []Subscriber{want}, file.Subscribers)
		assert.Len(t, file.Warnings, strings.Count(text, "```csv"))
	}
}

func TestLibreQoSCircuits(t *testing.T) {
	file, err := read(t, libreQoS+",M\xfcller,,,,,10.0.0.7,,,,9,3\n,\"Two\nlines\",,,,,10.0.1.8/24,,,,9,3\n")
	require.NoError(t, err)
	var titles []string
	for _, s := range file.Subscribers {
		titles = append(titles, s.Title())
	}
	assert.Equal(t, []string{"flat 12 (Flat 12, Mill Lane)", "=1+1 (Other)", "10.0.0.7 (M\ufffdller)", "10.0.1.0/24 (Two lines)"}, titles)
	assert.Contains(t, strings.Join(file.Warnings, ""), "line 9 gives its circuit the network")
}
