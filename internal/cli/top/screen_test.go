package top

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

var terabyte = policy.Quota{Allowance: policy.Allowance{Amount: policy.Size{Amount: 1e12, Unit: policy.Bytes}, Period: policy.Month}}

func TestAQuotaHasABarAndItsReset(t *testing.T) {
	s, now := &screen{}, time.Now()
	s.shown = snapshot{at: now, usage: []loader.Usage{{Target: policy.Target{Interface: "eth0"}, Quota: terabyte, Used: 0.8e12, Resets: now.Add(50 * time.Hour)}}}
	require.Contains(t, s.draw(), "eth0 egress ■■■■■■■■··  80% 800 GB of 1TB/month, resets in 2d 2h\n")
}

func TestEveryFrameFitsItsTerminal(t *testing.T) {
	const hostile = "界\x1b[2J\n"
	s := &screen{}
	address := netip.MustParseAddr("2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff")
	for i := range 40 {
		s.shown.meters = append(s.shown.meters, meter{
			target: strings.Repeat(hostile, i%7), ceiling: policy.Rate{PerSecond: 1000},
			history: []flows.Pace{{}, {Passed: maps.Count{Bytes: 1 << i}}}, pace: flows.Pace{Passed: maps.Count{Bytes: 1 << i}},
		})
		s.shown.usage = append(s.shown.usage, loader.Usage{Target: policy.Target{Interface: hostile}, Quota: terabyte, Used: 1 << (2 * i % 64)})
		s.shown.rows = append(s.shown.rows, flows.Row{
			Flow: &maps.Flow{FlowKey: maps.FlowKey{Src: address, Dst: address, Proto: 58}}, Place: &flows.Place{Target: hostile},
		})
	}
	s.relist()
	keys := []tea.KeyPressMsg{{Code: tea.KeyEnd}, {Code: tea.KeyTab}, {Code: tea.KeyEscape}}
	for _, key := range "sggggt?x/a" {
		keys = append(keys, tea.KeyPressMsg{Code: key, Text: string(key)})
	}
	keys = append(keys, tea.KeyPressMsg{Code: tea.KeyEscape}, tea.KeyPressMsg{Code: tea.KeyEscape})
	for _, size := range []tea.WindowSizeMsg{{Width: 80, Height: 24}, {Width: 1, Height: 1}, {Width: 20, Height: 5}, {Width: 300, Height: 90}} {
		s.Update(size)
		for _, key := range keys {
			s.Update(key)
			width, height := lipgloss.Size(s.frame)
			require.LessOrEqual(t, width, size.Width, s.frame)
			require.Equal(t, size.Height, height, s.frame)
			require.NotContains(t, s.frame, "\x1b")
		}
	}
}
