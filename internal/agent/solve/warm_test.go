package solve_test

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

func TestAnAttemptStartsWarmFromAParentThatHasItsImports(t *testing.T) {
	runner, spaces := newRunner(t)
	// The hash seed tells one parent from another.
	hashAfter := func(imports string) string {
		var hash string
		expecttest.Eventually(t, "an attempt starts warm", func() bool {
			result, err := runner.Run(t.Context(), solve.Program{
				Code: imports + "print(hash('a'))", Test: "assert True",
			})
			must(t, err)
			if result.Problem != "" {
				t.Fatalf("%s\n%s", result.Problem, result.Stderr)
			}
			hash = result.Stdout
			return spaces.warm
		})
		return hash
	}
	plain := hashAfter("")
	expecttest.Eventually(t, "a parent has the import", func() bool { return hashAfter("import fractions\n") != plain })
}
