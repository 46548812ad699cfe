package pyimports_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
)

var leading = []struct{ source, want string }{
	{"", ""},
	{"import a", "a"},
	{"import a.b as c, d\nimport a.b\n", "a.b d"},
	{"from a.b import c as d, e", "a.b a.b:c a.b:e"},
	{"from a import (b,  # why\n  c,\n)\nimport d", "a a:b a:c d"},
	{"from a import *\nimport b", "a b"},
	{"import a; import b; print(1); import c", "a b"},
	{"import a, \\\n  b", "a b"},
	{"\ufeff#!/usr/bin/python3\r\n\r\nimport a\r\nimport b\r\n", "a b"},
	{"\"\"\"Text.\nimport no\n\"\"\"\nimport a", "a"},
	{"r'''import no'''\nimport a  # ; import no", "a"},

	{"import a\nx = 1\nimport b", "a"},
	{"import a\nfrom . import b\nimport c", "a"},
	{"try:\n  import a\nexcept ImportError: pass", ""},
	{"if x: import a", ""},
	{"f'''{print(1)}'''\nimport a", ""},
	{"'''a'''.join(x)\nimport a", ""},
	{"'''a\\'''\nimport no\n'''", ""},
	{"'''never closed\nimport a", ""},
	{"important = 1", ""},
	{"import a b", ""},
	{"import a,", ""},
	{"import 1a", ""},
	{"import é", ""},
	{"import " + strings.Repeat("a", 129), ""},
}

func TestLeadingStopsAtTheFirstStatementThatIsNoPlainImport(t *testing.T) {
	for _, c := range leading {
		if got := strings.Join(pyimports.Leading(c.source), " "); got != c.want {
			t.Errorf("%q: got %q, want %q", c.source, got, c.want)
		}
	}
}

func TestLeadingIsBoundedAndNeverGivesPartOfAName(t *testing.T) {
	var many strings.Builder
	for i := range 2 * pyimports.MaxNames {
		fmt.Fprintf(&many, "import m%d\n", i)
	}
	if got := pyimports.Leading(many.String()); len(got) != pyimports.MaxNames || got[0] != "m0" {
		t.Errorf("got %q", got)
	}
	const first, cut = "import a\n", "import pan"
	long := first + strings.Repeat("\n", pyimports.MaxSource-len(first+cut)) + cut + "das\n"
	if got := pyimports.Leading(long); !slices.Equal(got, []string{"a"}) {
		t.Errorf("got %q", got)
	}
}

func TestTopIsTheFirstModuleOfAName(t *testing.T) {
	for _, name := range []string{"a", "a.b", "a:b", "a.b:c"} {
		if got := pyimports.Top(name); got != "a" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func FuzzAHintIsOneLineAndGivesTheProgramsImports(f *testing.F) {
	var seeds []string
	for _, c := range leading {
		seeds = append(seeds, c.source)
	}
	fuzztest.Run(f, 200, seeds, func(t *testing.T, source []byte) {
		names, hint := pyimports.Leading(string(source)), pyimports.Hint(string(source))
		if slices.ContainsFunc(names, func(name string) bool { return !pyimports.Valid(name) }) {
			t.Errorf("one of %q is not valid", names)
		}
		got := pyimports.Leading(hint + "import harness\n")
		if !slices.Equal(got, names) || strings.IndexAny(hint, "\r\n") != len(hint)-1 {
			t.Errorf("the hint %q gives %q, want %q", hint, got, names)
		}
	})
}
