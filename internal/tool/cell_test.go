package tool_test

import (
	"os/exec"
	"testing"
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
