package sandboxtest

import (
	"slices"
	"strings"
)

// plainCommands checks that a command which could do without a shell has the result that it has through one.
func plainCommands(s subject) {
	s.output(`mkdir sub; echo 'echo no interpreter' > bare; chmod +x bare; touch unrunnable 'a b'`)
	for _, c := range []struct {
		command, cwd string
		env          map[string]string
		code         int
	}{
		{command: "env"},
		{command: "/usr/bin/env"},
		{command: "env", cwd: "sub"},
		{command: "env", env: map[string]string{"V": awkwardValue, "EMPTY": ""}},
		{command: "env", env: map[string]string{"SHLVL": "4", "OLDPWD": "/nowhere", "PS1": "$", "_": "x"}},
		{command: "env", env: map[string]string{"PWD": "/nowhere"}},
		{command: "env", env: map[string]string{"PATH": "/nowhere::/usr/bin/:/bin"}},
		{command: "env", env: map[string]string{"PATH": "/usr/lib/../bin"}},
		{command: "env", env: map[string]string{"PATH": "/nowhere/../usr/bin"}, code: 127},
		{command: `basename -a  'a  b' "c 'd'" e\'f '' g"h"'i' a=b %1 @:,`},
		{command: `basename -a ~ * {a,b} $HOME "$HOME" a\ b`},
		{command: "cat /proc/self/cmdline"},
		{command: "ls /proc/self/fd"},
		{command: "grep -E '^(Name|Sig(Blk|Ign)|Umask)' /proc/self/status"},
		{command: "echo --version"},
		{command: "V=1 printenv V"},
		{command: "./bare"},
		{command: "ls missing", code: 2},
		{command: "sh -c 'kill $$'", code: 143},
		{command: "./unrunnable", code: 126},
		{command: "./sub", code: 126},
		{command: "no-such-program", code: 127},
	} {
		var results [2]string
		for i, suffix := range []string{"", throughShell} {
			operation := shell(c.command + suffix)
			operation.Cwd, operation.Env = c.cwd, c.env
			event := s.do(operation)
			if event.ExitCode != c.code {
				s.Errorf("%s: got %+v, want exit code %d", operation.Command, event, c.code)
			}
			lines := strings.Split(event.Stdout, "\n")
			if strings.HasSuffix(c.command, "env") { // bash lists variables in the order of its hash table
				slices.Sort(lines)
			}
			results[i] = strings.Join(lines, "\n") + "stderr: " + event.Stderr
		}
		if results[0] != results[1] {
			s.Errorf("%s with %v gave\n%s\nand through the shell\n%s", c.command, c.env, results[0], results[1])
		}
	}
}
