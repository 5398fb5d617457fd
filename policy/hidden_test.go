package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHiddenNamesBothRules(t *testing.T) {
	limit := limitFrom(t, "; dns dport=53; lan dst=10.0.0.0/8; web dport=80; nas dst=10.1.2.3")
	assert.Equal(t, []string{
		"rule nas never matches: the earlier rule lan takes all its traffic; put it before lan, or remove it",
	}, limit.Hidden())
}

func TestHidden(t *testing.T) {
	for _, c := range []struct {
		earlier, later string
		hidden         bool
	}{
		{"dst=10.0.0.0/8", "dst=10.1.0.0/16 proto=tcp", true},
		{"dst=10.0.0.0/8 proto=tcp", "dst=10.1.0.0/16", false},
		{"dst=10.0.0.0/9", "dst=10.0.0.0/8", false},
		{"dst=10.128.0.0/9,10.0.0.0/9", "dst=10.0.0.0/8", true},
		{"dst=10.0.0.0/8,10.0.0.0/16", "dst=10.255.255.255", true},
		{"dst=10.0.0.0/8", "dst=10.0.0.1,fd00::1", false},
		{"dst=10.0.0.0/8", "src=10.0.0.1", false},
		{"dst=0.0.0.0/0", "src=10.0.0.1", true},
		{"dst=0.0.0.0/0", "dst=::/0", false},
		{"dst=10.0.0.0/8", "dst=10.0.0.1,fd00::1 src=192.0.2.1", true},
		{"dst=0.0.0.0/0,::/0", "mark=1", false}, // a frame that is not IP can carry a mark
		{"dport=1-10,11-20", "dport=5-15", true},
		{"dport=1-10,12-20", "dport=5-15", false},
		{"dport=80", "sport=80", false},
		{"proto=tcp", "dport=80", false},
		{"proto=tcp,udp,sctp,dccp,udplite", "dport=80", true},
		{"dport=80", "proto=udp dport=80", true},
		{"mark=0x10/0xf0", "mark=0x13", true},
		{"mark=0x10/0xf0", "mark=0x23", false},
		{"mark=0x10", "mark=0x10/0xf0", false},
		{"mark=0", "dport=1", false},
		{"cgroup=a.slice", "cgroup=a.slice/b", true},
		{"cgroup=a", "cgroup=ab", false},
		{"cgroup=a", "dport=1", false},
	} {
		warnings := limitFrom(t, "; a "+c.earlier+"; b "+c.later).Hidden()
		assert.Equal(t, c.hidden, len(warnings) == 1, "%s before %s", c.earlier, c.later)
	}
}

func BenchmarkHiddenAmongTheMostRules(b *testing.B) {
	limit := largestLimit()
	for b.Loop() {
		limit.Hidden()
	}
}
