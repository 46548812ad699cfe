package sandboxtest

import (
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

func bashCell(code string) protocol.Operation { return cellIn("", "bash", code) }

func (s subject) bashCells() {
	expectState := func(s subject) {
		s.Helper()
		e := s.do(cellIn("", "sh", `show`))
		s.check(e, e.Success && !e.KernelRestarted && e.Stdout == "kept in /tmp\n" && e.Stderr == "")
	}
	e := s.succeed(bashCell(`pwd; cd /tmp; word=kept; show() { echo "$word in $PWD"; }`))
	s.check(e, e.Kernel == "bash" && !e.KernelRestarted && e.Stdout == "/workspace\n" && len(e.Outputs) == 1)
	expectState(s)

	for _, c := range []struct{ code, stdout, status string }{
		{"echo a; false", "a\n", "1"},
		{"echo a; exit 3; echo b", "a\n", "3"},
		{"f() { while :; do false || exit; done; }; f; echo b", "", "1"},
		{"exit 0; echo b", "", ""},
		{`(exit 4; echo b); echo $? $(exit 5; echo b)`, "4\n", ""},
		{"exit many", "", "2"},
		{"echo 'open", "", "2"},
		{"cat; echo a", "a\n", ""},
	} {
		s.step(c.code, func(s subject) {
			e, status := s.do(bashCell(c.code)), ""
			if e.Exception != nil && e.Exception.Name == "ExitStatus" {
				status = e.Exception.Value
			}
			s.check(e, e.Stdout == c.stdout && status == c.status && e.Success == (status == "") &&
				!e.KernelRestarted && (e.Stderr != "") == (status == "2"))
			expectState(s)
		})
	}
	s.step("a timeout keeps the state", func(s subject) {
		s.expectTimeout(bashCell("while :; do :; done"))
		s.expectTimeout(bashCell("sleep 300"))
		expectState(s)
	})
	s.step("a NUL is refused", func(s subject) { s.expectRefused(bashCell("ec\x00ho"), "NUL") })
	s.step("contexts are apart, and are listed and stopped as kernels", func(s subject) {
		e := s.succeed(cellIn("other", "shell", `echo "[$word]"`))
		s.check(e, e.Stdout == "[]\n")
		must(s, s.space().Kernels().Stop(s.Context(), "other"))
		kernels, err := s.space().Kernels().List(s.Context())
		must(s, err)
		sessions, err := s.space().Sessions().List(s.Context())
		must(s, err)
		if len(kernels) != 1 || kernels[0].Context != "default" || kernels[0].Language != "bash" || len(sessions) > 0 {
			s.Errorf("the kernels are %+v, and the sessions %+v", kernels, sessions)
		}
	})
	s.step("a lost shell is reported once", func(s subject) {
		e := s.do(bashCell("exec true"))
		s.check(e, e.KernelRestarted && e.Exception != nil && e.Exception.Name == "KernelDied")
		e = s.succeed(bashCell("echo $$"))
		s.check(e, !e.KernelRestarted)
		pid := strings.TrimSpace(e.Stdout)
		s.output(insideOnly + "kill -KILL " + pid + "; while [ -e /proc/" + pid + " ]; do sleep 0.01; done")
		e = s.succeed(bashCell("true"))
		s.check(e, e.KernelRestarted)
	})
}
