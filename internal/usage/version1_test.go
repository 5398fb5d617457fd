package usage

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// version1 must open in every later build.
const version1 = "nettb usage 1\n0\n" +
	"\"eth0 both * bytes\"\tmonth\t15\t1800000000000000000\t1802649600000000000\t0\t0\t120000000000\n" +
	"\"a\\tb\\n egress r packets\"\tfixed\t21600000000000\t1800000000000000000\t1800000060000000000\t0\t1799999999000000000\t7\n" +
	"end 7ff84f24\n"

func TestVersion1IsRead(t *testing.T) {
	file, isWhole := decode([]byte(version1))
	require.True(t, isWhole)
	read := time.Unix(1_800_000_000, 0)
	assert.Equal(t, []maps.QuotaCount{{
		Name: "eth0 both * bytes", Window: maps.Window{Calendar: policy.Month, ResetDay: 15},
		Spent: []uint64{120e9}, Read: read, Ends: time.Unix(1_802_649_600, 0),
	}, {
		Name: "a\tb\n egress r packets", Window: maps.Window{Length: 6 * time.Hour},
		Spent: []uint64{7}, Read: read, Ends: read.Add(time.Minute), Lost: read.Add(-time.Second),
	}}, file.Quotas)
}

func TestEveryCutAndEveryChangedByteIsDamage(t *testing.T) {
	for i := range len(version1) {
		changed := []byte(version1)
		changed[i] ^= 1
		for _, data := range [][]byte{changed, changed[:i]} {
			_, isWhole := decode(data)
			require.False(t, isWhole, "%q", data)
		}
	}
}
