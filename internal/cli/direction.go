package cli

import (
	"github.com/spf13/cobra"

	"github.com/nettb/nettb/policy"
)

// directionFlags are --egress and --ingress.
type directionFlags struct{ egress, ingress bool }

func addDirectionFlags(cmd *cobra.Command, egressUsage, ingressUsage string) *directionFlags {
	f := new(directionFlags)
	cmd.Flags().BoolVar(&f.egress, "egress", false, egressUsage)
	cmd.Flags().BoolVar(&f.ingress, "ingress", false, ingressUsage)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.egress && f.ingress {
			return usagef("--egress and --ingress name separate limits: give one of them")
		}
		return nil
	}
	return f
}

// chosen is egress unless --ingress is given.
func (f *directionFlags) chosen() policy.Direction {
	if f.ingress {
		return policy.Ingress
	}
	return policy.Egress
}

// includes takes neither flag for both directions.
func (f *directionFlags) includes(direction policy.Direction) bool {
	return !f.egress && !f.ingress || direction == f.chosen()
}
