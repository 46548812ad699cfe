package solve

import (
	_ "embed" // for the harness
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed harness.py
var pythonHarness string

//go:embed checks.py
var pythonChecks string

// maxExplainedTest is the size of the largest test whose asserts are rewritten, which takes of the program's time.
const maxExplainedTest = 16 << 10

// A language says how a program is asked for and run.
type language struct {
	// name is what the model is told to write.
	name string
	// fences are the tags of a Markdown block that holds such a program.
	fences []string
	// interpreter is empty where the space's own shell runs the program.
	interpreter string
	// command runs code and then test, if there is one. It writes marker to
	// stderr if the test reaches its end, and no file anywhere.
	command func(preamble, code, test, marker string) (command, stdin string)
}

func languageOf(name protocol.Language) language {
	switch name {
	case protocol.TypeScript:
		return language{
			"TypeScript (run by Bun)", []string{"typescript", "ts", "javascript", "js"}, "bun", typeScriptCommand,
		}
	case protocol.Shell:
		return language{"bash", []string{"bash", "sh", "shell"}, "", shellCommand}
	}
	return language{"Python 3", []string{"python", "py", "python3"}, "python3", pythonCommand}
}

func pythonCommand(preamble, code, test, marker string) (command, stdin string) {
	harness := pythonHarness
	if preamble == "" { // which would run before the program's imports
		harness = pyimports.Hint(code) + harness
	}
	checks := ""
	if len(test) <= maxExplainedTest && strings.Contains(test, "assert") {
		checks = pythonChecks
	}
	// Unbuffered, so that a program which is killed has still said what it could.
	return shellrule.Join([]string{"python3", "-B", "-u", "-c", harness}), fmt.Sprintf("%s %d %d %d\n%s%s%s%s",
		marker, len(checks), len(preamble), len(code), checks, preamble, code, test)
}

// reachedTest is the score of a program that has run to its end, as a command announces it.
func reachedTest(marker string) string { return strings.ToLower(marker) + "2;" }

// cutMarkers returns what a program itself wrote to stderr, and the last score that was announced there.
func cutMarkers(stderr, marker string) (_ string, score int) {
	announcement := regexp.MustCompile(strings.ToLower(marker) + `(\d+);`)
	for _, match := range announcement.FindAllStringSubmatch(stderr, -1) {
		score, _ = strconv.Atoi(match[1]) // too many digits are the program's own doing
	}
	return announcement.ReplaceAllString(strings.ReplaceAll(stderr, marker, ""), ""), score
}

// splitMarker cuts the marker in two for use in source code, so that an echo of the source does not contain it.
func splitMarker(marker string) (string, string) {
	return marker[:len(marker)/2], marker[len(marker)/2:]
}

func typeScriptCommand(_, code, test, marker string) (command, stdin string) {
	if test != "" {
		// In a block its names cannot clash with the program's, but a block may not import.
		if !regexp.MustCompile(`(?m)^\s*(import|export)[\s{*"']`).MatchString(test) {
			test = "{" + test + "\n}"
		}
		write := func(text string) string {
			left, right := splitMarker(text)
			return fmt.Sprintf("process.stderr.write(%q.concat(%q))", left, right)
		}
		code += fmt.Sprintf("\n;%s;%s\n;%s\n", write(reachedTest(marker)), test, write(marker))
	}
	return "bun run -", code
}

// shellCommand sends the program as the command itself, so that the policy judges each of its commands.
func shellCommand(_, code, test, marker string) (command, stdin string) {
	if test != "" {
		const check = `test_status=$?; [ "$test_status" = 0 ] || exit "$test_status"`
		write := func(text string) string {
			left, right := splitMarker(text)
			return fmt.Sprintf("; printf %%s%%s %s '%s' >&2", left, right)
		}
		code = strings.Join([]string{
			code, "", check + write(reachedTest(marker)) + "; set -e", test, "", check + write(marker),
		}, "\n")
	}
	return code, ""
}

// missingFrom reports whether the shell could not find the interpreter.
func (l language) missingFrom(event protocol.Event) bool {
	return l.interpreter != "" && event.ExitCode == 127 &&
		regexp.MustCompile(`^\S*sh: [^\n]*\b`+l.interpreter+`: (command )?not found\n$`).MatchString(event.Stderr)
}
