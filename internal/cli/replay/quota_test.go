package replay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestADailyQuotaGoesByTheCapturesOwnDate(t *testing.T) {
	year, month, day := captureStart.Local().Date()
	midnight := int(time.Date(year, month, day+1, 0, 0, 0, 0, time.Local).Sub(captureStart).Milliseconds())
	_, packets := run(t, optionsOf(t, "quota: 1p/day"), pcap(t, asEthernet.atMilliseconds(midnight-2, midnight-1, midnight+1, midnight+2)...))
	var dropped []bool
	for _, packet := range packets {
		dropped = append(dropped, packet.Dropped)
	}
	assert.Equal(t, []bool{false, true, false, true}, dropped)
}
