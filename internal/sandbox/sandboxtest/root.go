package sandboxtest

import (
	"errors"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *suite) root(t *testing.T) {
	asRoot := protocol.SpaceOptions{User: protocol.UserRoot}
	trial, err := s.service.Create(t.Context(), caller, asRoot)
	if apiErr, ok := errors.AsType[*protocol.Error](err); ok && apiErr.Code == protocol.CodeNotSupported {
		if s.backend.Traits().RootUser {
			t.Errorf("the backend refused a root user that its traits promise: %v", err)
		}
		return
	}
	must(t, err)
	subject{T: t, service: s.service, id: trial.ID()}.destroy()
	if !s.backend.Traits().RootUser {
		t.Fatal("the backend gave a root user that its traits deny")
	}

	s.sudo(t)
	t.Run("Isolation", func(t *testing.T) { s.isolation(t, asRoot) })
	if s.backend.Traits().DefaultImage != sandbox.HostImage {
		s.apt(t)
	}
	if !s.backend.Traits().OwnKernel && !s.onCluster() {
		small := protocol.SpaceOptions{Sudo: true, Limits: protocol.Limits{CPUs: 1, MemoryMB: 512}}
		s.test(t, "EachUserSeesTheLimits", small, func(s subject) {
			for _, user := range []protocol.User{"agent", "root", "4242"} {
				s.expectAs(user, "env -u OMP_NUM_THREADS nproc; "+
					"echo $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) >> 20))", "1\n512")
			}
		})
	}
	s.test(t, "GitCommitsForAnAccountWithNoFullName", asRoot, func(s subject) {
		if !s.do(shell("command -v git")).Success {
			s.expect("grep -c 'name = agent' /etc/gitconfig", "1")
			return
		}
		s.output(insideAsRoot + "echo 'app:*:1001:1001::/home/app:/bin/sh' >> /etc/passwd")
		const commit = "cd; git init -q; git commit -q --allow-empty -m m; git log -1 --format='%an %ae'"
		s.expectAs("app", commit, "agent agent@space")
		s.expectAs("app", "git config --global user.name Ada; "+commit, "Ada agent@space")
	})
	s.test(t, "ChangesToTheImageAreKeptAndStayInTheSpace", asRoot, func(source subject) {
		source.expect("id -u; echo ~; sudo -u agent sh -c 'touch ~/f; echo ~'", "0\n/root\n/home/agent")
		source.expectValue(cell("import os; os.getuid()"), "0")
		source.output(insideAsRoot + "echo installed > /usr/share/added; chown 12:34 /usr/share/added; rm /usr/bin/tac")
		const look, want = "id -u; cat /usr/share/added; " +
			"stat -c %u:%g /usr/share/added; test ! -e /usr/bin/tac", "0\ninstalled\n12:34"
		if s.backend.Traits().NoSnapshots { // such a backend keeps only the space's directories
			source.expect(look+"; echo kept > f; chown 12:34 f", want)
			source.pause()
			source.expect("stat -c %u:%g f; test -e /usr/bin/tac", "12:34")
			return
		}
		saved := source.snapshot("rooted")
		source.pause()
		for _, each := range []subject{source, source.fork(), s.newSpace(source.T, saved)} {
			each.expect(look, want)
		}
		saved.User = protocol.UserAgent
		s.newSpace(source.T, saved).expect("id -u; cat /usr/share/added; test ! -w /usr/share/added", "1000\ninstalled")
		s.newSpace(source.T, plain).output("test -e /usr/bin/tac && test ! -e /usr/share/added")
	})
}

// insideAsRoot is insideOnly for a space's own root.
const insideAsRoot = "grep -qa spaces-guest /proc/1/cmdline && [ " +
	"$PWD = /workspace ] || { echo 'not in a space' >&2; exit 99; }\n"
