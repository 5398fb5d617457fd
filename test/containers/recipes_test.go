//go:build containers

package containers

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/labtest"
)

func (e *engine) testRecipe(t *testing.T) {
	recipes := labtest.Recipes(t, "../../docs/recipes.md")
	i := slices.IndexFunc(recipes, func(recipe labtest.Recipe) bool { return strings.Contains(recipe.Title, "container") })
	require.NotEqual(t, -1, i)
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	for _, step := range recipes[i].Steps {
		nettb.Follow(step, t.TempDir())
	}
	inside, host := web.ends("bridge")
	assertTenantHeld(t, [2]*lab.End{inside, host})
	assertTenantHeld(t, [2]*lab.End{host, inside})

	nettb.Must("clear", "container:web")
	shown := nettb.Must("top", "container:web", "--count", "1", "--interval", "10ms").Stdout
	require.Regexp(t, `(?s)container:web +egress +counting.*container:web +ingress +counting`, shown)
	assertNoContainerState(t, nettb)
}
