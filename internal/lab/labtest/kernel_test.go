package labtest

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHasFQAgreesWithTC(t *testing.T) {
	result := Nettb(t, Namespace(t)).Exec(exec.Command("tc", "qdisc", "add", "dev", "lo", "root", "fq"))
	assert.Equal(t, result.Code == 0, HasFQ(t), result.Stderr)
	t.Logf("fq: %t, tcx: %t", HasFQ(t), HasTCX(t))
}
