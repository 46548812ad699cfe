package sandboxtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func (s *suite) searchAndEdit(t *testing.T) {
	var options protocol.SpaceOptions
	options.PolicyOverrides.Filesystem.BlockedPaths = []string{"*.pem", "private/**"}
	shared := s.newSpace(t, options)
	shared.step("ASearchFindsLinesAndNamesWithinThePolicy", searchFiles)
	shared.step("AnEditKeepsTheLineEnds", editLineEnds)
}

func searchFiles(s subject) {
	s.output(`mkdir -p app/lib node_modules/m private; printf 'x\r\nneedle = 1\r\n' > app/main.py
		printf '\357\273\277Needle' > app/lib/a.js; printf 'needle\0' > app/data.bin
		for f in node_modules/m/i.js private/p key.pem; do echo needle > $f; done; ln -s key.pem link; ln -s private dir
		{ head -c 600000 /dev/zero | tr '\0' x; echo ' far'; echo far; } > long.txt`)
	search := func(query protocol.Search) (string, error) {
		result, err := s.space().Files().Search(s.Context(), query)
		var found []string
		for _, match := range result.Matches {
			found = append(found, fmt.Sprintf("%s:%d:%s", match.Path, match.Line, strings.ReplaceAll(match.Text, "xx", "")))
		}
		return fmt.Sprint(found, result.Skipped, result.Truncated), err
	}
	for query, want := range map[protocol.Search]string{
		{Pattern: "needle"}:                    "[app/main.py:2:needle = 1] [node_modules] false",
		{Pattern: "(?i)^needle$", Path: "app"}: "[app/lib/a.js:1:Needle] [] false",
		{Pattern: "1$", Path: "app/main.py"}:   "[app/main.py:2:needle = 1] [] false",
		{Pattern: "far", Glob: "*.txt"}:        "[long.txt:1:… far long.txt:2:far] [node_modules] false",
		{Pattern: "needle", All: true}: "[app/data.bin:1:needle\x00 app/main.py:2:needle = 1 " +
			"node_modules/m/i.js:1:needle] [] false",
		{Glob: "*.{js,pem}"}:                 "[app/lib/a.js:0:] [node_modules] false",
		{Glob: "node_modules/**/*.js"}:       "[node_modules/m/i.js:0:] [] false",
		{Glob: "*.js", Path: "node_modules"}: "[node_modules/m/i.js:0:] [] false",
		{Glob: "app/**", Limit: 1}:           "[app/data.bin:0:] [] true",
	} {
		if got, err := search(query); got != want || err != nil {
			s.Errorf("%+v: got %q, %v; want %q", query, got, err, want)
		}
	}
	for query, want := range map[protocol.Search]protocol.Code{
		{Pattern: "needle", Path: "key.pem"}:    protocol.CodePolicyDenied,
		{Pattern: "needle", Path: "link"}:       protocol.CodePolicyDenied,
		{Pattern: "f("}:                         protocol.CodeValidation,
		{Pattern: strings.Repeat("a{999}", 99)}: protocol.CodeValidation,
		{Glob: "[a"}:                            protocol.CodeValidation,
		{Glob: strings.Repeat("{,}", 99)}:       protocol.CodeValidation,
	} {
		if got, err := search(query); protocol.CodeOf(err) != want {
			s.Errorf("%+v: got %q, %v; want %s", query, got, err, want)
		}
	}
	if got, _ := search(protocol.Search{Pattern: "needle", Path: "dir"}); strings.Contains(got, "needle") {
		s.Errorf("through a link: got %q", got)
	}
}

func editLineEnds(s subject) {
	for _, c := range []struct{ content, old, new, want string }{
		{"a=1\r\nb=2\r\nc\r\n", "a=1\nb=2", "a=2\nb=3", "a=2\r\nb=3\r\nc\r\n"},
		{"\ufeffa\r\nb", "a", "x\ny", "\ufeffx\r\ny\r\nb"},
		{"a\r\nb", "b", "b\nc\r\n", "a\r\nb\r\nc\r\n"},
		{"a\r\nb\r\n", "\nb", "", "a\r\n"},
		{"a\nb\r\na\r\nb\nc\r\r\n", "a\nb", "x\ny", "x\ny\r\nx\r\ny\nc\r\r\n"},
		{"a\r\nb\r\n", "\r\n", "\n", "a\nb\n"},
		{"a\nb\r\n", "\n", "\r\n", "a\r\nb\r\n"},
		{"a", "a", "b\nc", "b\nc"},
	} {
		s.succeed(protocol.Operation{Type: protocol.OpCreateFile, Path: "ends", Content: c.content, Overwrite: true})
		s.succeed(edit("ends", protocol.Edit{OldContent: c.old, NewContent: c.new, ReplaceAll: true}))
		if got := s.succeed(protocol.Operation{Type: protocol.OpReadFile, Path: "ends"}).Content; got != c.want {
			s.Errorf("%q to %q in %q: got %q, want %q", c.old, c.new, c.content, got, c.want)
		}
	}
}
