package solve

import (
	_ "embed" // for the harness
	"fmt"
	"regexp"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed harness.py
var pythonHarness string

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
	// Unbuffered, so that a program which is killed has still said what it could.
	return shellrule.Join([]string{"python3", "-B", "-u", "-c", harness}), fmt.Sprintf("%s %d %d\n%s%s%s",
		marker, len(preamble), len(code), preamble, code, test)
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
		left, right := splitMarker(marker)
		code += fmt.Sprintf("\n;%s\n;process.stderr.write(%q.concat(%q))\n", test, left, right)
	}
	return "bun run -", code
}

// shellCommand sends the program as the command itself, so that the policy judges each of its commands.
func shellCommand(_, code, test, marker string) (command, stdin string) {
	if test != "" {
		const check = `test_status=$?; [ "$test_status" = 0 ] || exit "$test_status"`
		left, right := splitMarker(marker)
		code = strings.Join([]string{
			code, "", check + "; set -e", test, "", check + "; printf %s%s " + left + " " + right + " >&2",
		}, "\n")
	}
	return code, ""
}

// missingFrom reports whether the shell could not find the interpreter.
func (l language) missingFrom(event protocol.Event) bool {
	return l.interpreter != "" && event.ExitCode == 127 &&
		regexp.MustCompile(`^\S*sh: [^\n]*\b`+l.interpreter+`: (command )?not found\n$`).MatchString(event.Stderr)
}
