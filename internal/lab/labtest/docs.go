package labtest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Recipe is a section of a page of the docs that tells the reader what to run.
type Recipe struct {
	Title string
	Steps []Step
}

// Step is one nettb command of a recipe. A config file stands for the apply that reads it as Input.
type Step struct{ Line, Input string }

// NeedsEngine reports whether the step's target is a container.
func (s Step) NeedsEngine() bool { return strings.Contains(s.Line, "set container:") }

var (
	heading   = regexp.MustCompile(`(?m)^## `)
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	comment   = regexp.MustCompile(`\s+#.*`)
)

// Recipes reads the nettb commands and the config files of a Markdown page, by section.
func Recipes(tb testing.TB, page string) (recipes []Recipe) {
	tb.Helper()
	text, err := os.ReadFile(page)
	require.NoError(tb, err)
	for _, section := range heading.Split(string(text), -1) {
		title, _, _ := strings.Cut(strings.TrimPrefix(section, "# "), "\n")
		recipe := Recipe{Title: title}
		for _, block := range codeBlock.FindAllStringSubmatch(section, -1) {
			recipe.Steps = append(recipe.Steps, stepsOf(block[1], block[2])...)
		}
		if recipe.Steps != nil {
			recipes = append(recipes, recipe)
		}
	}
	require.NotEmpty(tb, recipes, "%s has no commands", page)
	return recipes
}

func stepsOf(language, code string) (steps []Step) {
	switch language {
	case "yaml":
		return []Step{{"nettb apply -f -", code}}
	case "csv":
		return []Step{{"cat >subscribers.csv", code}}
	case "sh":
		for line := range strings.Lines(strings.ReplaceAll(code, "\\\n", "")) {
			if line = strings.TrimPrefix(strings.TrimSpace(line), "sudo "); strings.HasPrefix(line+" ", "nettb ") {
				steps = append(steps, Step{Line: comment.ReplaceAllString(line, "")})
			}
		}
	}
	return steps
}

// Follow runs a step in a shell, as the reader would, and fails the test unless it succeeds.
func (r *Runner) Follow(step Step, dir string) Result {
	r.tb.Helper()
	cmd := exec.CommandContext(r.tb.Context(), "sh", "-c", `nettb() { "$0" "$@"; }; `+step.Line, Binary(r.tb, "nettb"))
	cmd.Env, cmd.Dir, cmd.Stdin = r.Command().Env, dir, strings.NewReader(step.Input)
	result := r.Exec(cmd)
	require.Zero(r.tb, result.Code, "%s\n%s%s", step.Line, result.Stdout, result.Stderr)
	return result
}
