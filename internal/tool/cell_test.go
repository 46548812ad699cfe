package tool_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/tool"
)

func TestACellsResultsStandAmongItsPrints(t *testing.T) {
	m := newModel(t)
	m.gets("execute_python", args{"code": `
import sys
print('a')
display(1)
print('\033[31mwarning\033[0m', file=sys.stderr)
display(2)
print('b')
3`}, "a\n1\n[stderr]\nwarning\n[result]\n2\nb\n3")
	m.sees("execute_python", args{"code": "print('before'); raise ValueError('x' * 200000 + 'end')"},
		"before\n", "ValueError: xxx", "xxxend")
	m.sees("execute_python", args{"code": "while True: pass", "timeout": 0.5}, "timed out")
}

func TestTheCodeToolRunsOtherLanguages(t *testing.T) {
	m := newModel(t)
	m.call("execute_python", args{"language": "bash", "code": "x=6"})
	m.gets("execute_python", args{"language": "bash", "code": `printf '0\r%s\n' $((x * 7))`}, "42")
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node on PATH")
	}
	m.call("execute_python", args{"language": "javascript", "code": "const x = await Promise.resolve(6)"})
	m.gets("execute_python", args{"language": "javascript", "code": "console.log('a'); x * 7"}, "a\n42")
}

func TestAModelTriesTwoThingsFromOneState(t *testing.T) {
	m := newModel(t)
	m.sees("execute_python", args{"code": "x", "fork_from": "default", "context": "b"}, "Error: ", "default")
	m.gets("execute_python", args{"code": "x = [1]"}, "[no output]")
	m.sees("execute_python", args{"code": "x.append(2); x", "fork_from": "default", "context": "b"}, "[1, 2]\n")
	m.gets("execute_python", args{"code": "x"}, "[1]")
	m.sees("execute_python", args{"code": "x.clear()", "fork_from": "default", "context": "b"}, "Error: ")
	m.gets("execute_python", args{"code": "x", "context": "b"}, "[1, 2]")
	m.sees("execute_python", args{"code": "x", "fork_from": "default"}, "needs context")
	m.sees("execute_python", args{"code": "x", "fork_from": "b", "context": "c", "language": "bash"}, "only Python")

	// At the limit of kernels, the error's advice is something that a model can do.
	fork := func(name rune) tool.Result {
		return m.call("execute_python", args{"code": "x", "fork_from": "default", "context": string(name)})
	}
	name := 'c'
	for name < 'z' && !fork(name).Failed {
		name++
	}
	_, advice, _ := strings.Cut(fork(name).Text, "by running there: ")
	m.call("execute_python", args{"code": advice, "context": "b"})
	if got := fork(name); got.Failed || advice == "" {
		t.Errorf("after %q: %s", advice, got.Text)
	}
}
