package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALongListIsComparedByItsMembers(t *testing.T) {
	for _, test := range []struct{ was, now, want string }{
		{"1 2", "2 3", "1,2 -> 2,3"},
		{"", "1 2 3 4 5", "none -> 1,2,3 and 2 more"},
		{"1 2 3 4 5 6", "1 2 3 4 5 7", "added 7; removed 6"},
		{"1 2 3 4 5", "1 2 3 5 4", "reordered"},
	} {
		assert.Equal(t, test.want, compareValues("", "dport", strings.Fields(test.was), strings.Fields(test.now)).brief)
	}
}
