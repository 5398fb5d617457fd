//go:build containers

package containers

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func (e *engine) testRecipe(t *testing.T) {
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	inside, host := web.ends("bridge")
	follow := func(page string) {
		nettb.Must("clear", "container:web")
		for _, recipe := range labtest.Recipes(t, "../../"+page) {
			for _, step := range recipe.Steps {
				if step.NeedsEngine() {
					nettb.Follow(step, t.TempDir())
				}
			}
		}
		assertTenantHeld(t, [2]*lab.End{inside, host})
	}
	follow("README.md")
	follow("docs/recipes.md")
	assertTenantHeld(t, [2]*lab.End{host, inside})

	nettb.Must("clear", "container:web")
	shown := nettb.Must("top", "container:web", "--count", "1", "--interval", "10ms").Stdout
	require.Regexp(t, `(?s)container:web +egress +counting.*container:web +ingress +counting`, shown)
	assertNoContainerState(t, nettb)
}
