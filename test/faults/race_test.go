package faults

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// Half of the commands each change a rule of their own, and the others read meanwhile.
func TestManyCommandsAtOnce(t *testing.T) {
	r := newRig(t)
	writers := 10
	if labtest.Emulated() {
		writers = 3 // or the last would give up waiting for the lock
	}
	var rules []string
	for i := range writers {
		rules = append(rules, fmt.Sprintf("{name: r%d, proto: tcp, dport: %d}", i, i+1))
	}
	r.must("apply -f " + r.save("nettb.yaml", "version: 1\nlimits: [{target: eth0, rules: ["+strings.Join(rules, ",")+"],"+
		"rate: 10mbit, flow-rate: 1pps, flow-burst: 5p}]"))

	var commands sync.WaitGroup
	for i := range writers {
		for _, line := range []string{fmt.Sprintf("set eth0 --rule r%d --rate %dmbit", i, i+1), []string{"status eth0", "stats eth0", "flows eth0"}[i%3]} {
			cmd := r.command(line)()
			commands.Go(func() {
				_, err := r.Sender.Output(cmd)
				assert.NoError(t, err)
			})
		}
	}
	commands.Wait()

	assert.Equal(t, oldLimit, r.inForce())
	changed := r.requireOnly("eth0", "enforced", "").Rules
	assert.Len(t, changed, writers)
	for i, rule := range changed {
		assert.EqualValues(t, (i+1)*1_000_000, rule.Rate)
	}
}
