package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// printQuotas says what each of a limit's quotas does.
func (a *app) printQuotas(resolved policy.Resolved) {
	for _, rule := range append([]policy.ResolvedRule{{ResolvedBuckets: resolved.ResolvedBuckets}}, resolved.Rules...) {
		if !rule.Quota.Allowance.IsZero() {
			a.printQuota(rule.Name, rule.Quota)
		}
	}
	a.printSpared(resolved)
}

func (a *app) printSpared(resolved policy.Resolved) {
	for _, rule := range resolved.Rules {
		if rule.Quota.Spares() && !rule.Quota.Free && !resolved.Quota.IsZero() {
			a.printf("  Rule %s spends the target's quota; beyond it, its traffic is %s.", rule.Name, rule.Quota.Beyond())
		}
	}
}

// printUsed draws a bar below each quota that is in force, unless the other direction has shown it.
func (a *app) printUsed(limit loader.Status, isShown map[string]bool) {
	const barWidth = 10
	if limit.Usage == nil {
		a.printQuotas(limit.Resolved)
		return
	}
	defer a.printSpared(limit.Resolved)
	for _, usage := range limit.Usage {
		if usage.Quota.Both && isShown[usage.ID()] {
			continue
		}
		isShown[usage.ID()] = true
		a.printQuota(usage.Rule, usage.Quota)
		bar := quotas.Bar(usage, barWidth)
		fmt.Fprintf(a.stdout, "  %s  %s used; resets %s\n", display.ColorFor(a.stdout).Paint(bar.Style, bar.Text),
			quotas.Amount(usage, usage.Used), quotas.Resets(usage, time.Now()))
	}
}

func (a *app) printQuota(rule string, quota policy.Quota) {
	words := []string{"Quota", quotas.Allowance(quota)}
	if rule != "" {
		words[0] = "Rule " + rule + " has quota"
	}
	if quota.ResetDay > 1 {
		words = append(words, fmt.Sprint("from day ", quota.ResetDay))
	}
	if quota.Both {
		words = append(words, "for both directions")
	}
	a.printf("  %s; beyond it, traffic is %s.", strings.Join(words, " "), quota.Beyond())
}
