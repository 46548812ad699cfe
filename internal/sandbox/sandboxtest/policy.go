package sandboxtest

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func shellRules(rules protocol.ShellPolicy) protocol.SpaceOptions {
	return protocol.SpaceOptions{PolicyOverrides: protocol.PolicyOverrides{Shell: rules}}
}

func fileRules(rules protocol.FilesystemPolicy) protocol.SpaceOptions {
	return protocol.SpaceOptions{PolicyOverrides: protocol.PolicyOverrides{Filesystem: rules}}
}

// expectDenied runs an operation that a rule must deny, with a reason that names the rule and holds each phrase.
func (s subject) expectDenied(operation protocol.Operation, rule string, phrases ...string) {
	s.Helper()
	event := s.do(operation)
	if event.Type != protocol.EventPolicyDenied || event.Rule != rule ||
		event.OperationType != operation.Type || event.Suggestion == "" {
		s.Errorf("%s %s%s was not denied by %s: %+v", operation.Type, operation.Command, operation.Path, rule, event)
		return
	}
	for _, phrase := range append(phrases, rule) {
		if !strings.Contains(event.Reason, phrase) {
			s.Errorf("the reason %q does not say %q", event.Reason, phrase)
		}
	}
}

func (s subject) setReadOnly(readOnly bool) {
	s.Helper()
	update := protocol.SpaceUpdate{
		PolicyOverrides: fileRules(protocol.FilesystemPolicy{ReadOnly: &readOnly}).PolicyOverrides,
	}
	_, err := s.space().Update(s.Context(), update)
	must(s, err)
}

func (s subject) failsReadOnly(commands ...string) {
	s.Helper()
	for _, command := range commands {
		if event := s.do(shell(command)); event.Success || !strings.Contains(event.Stderr, "Read-only file system") {
			s.Errorf("%s did not meet a read-only mount: %+v", command, event)
		}
	}
}

func (s *suite) policy(t *testing.T) {
	s.test(t, "a blocked command is denied and its name as data is not",
		shellRules(protocol.ShellPolicy{BlockedPatterns: []string{"date"}}), func(s subject) {
			s.expect("echo 'date' update", "date update")
			s.expectDenied(shell("date"), "shell.blockedPatterns", `"date"`)
			s.expectDenied(shell("touch ran; /bin/date"), "shell.blockedPatterns")
			s.succeed(program("echo", "; date"))
			s.expectDenied(program("env", "date"), "shell.blockedPatterns")
			fed := program("sh")
			fed.StdinBase64 = "ZGF0ZQo=" // date
			s.expectDenied(fed, "shell.blockedPatterns")
			s.expect("ls -A", "")
		})

	s.test(t, "an allow list judges every command",
		shellRules(protocol.ShellPolicy{AllowedCommands: []string{"echo"}}), func(s subject) {
			s.expect("echo a", "a")
			for _, command := range []string{"echo a; id", "echo $(id)", "$X"} {
				s.expectDenied(shell(command), "shell.allowedCommands")
			}
			s.expectDenied(shell("echo 'open"), "shell.blockedPatterns", "does not parse", "quote")
		})

	s.test(t, "a read-only workspace binds programs",
		fileRules(protocol.FilesystemPolicy{ReadOnly: new(true)}), func(s subject) {
			s.failsReadOnly("touch f", "mkdir d", `python3 -c "open('f', 'w')"`,
				"ln -s /workspace /tmp/link; touch /tmp/link/f")
			s.expectDenied(create("f", "x"), "filesystem.readOnly")
			s.expectDenied(create("/tmp/link/f", "x"), "filesystem.readOnly")
			s.succeed(create("/tmp/f", "x"))
			s.expect("touch ~/f; cat /tmp/f; ls -A", "x")
		})

	s.test(t, "changing readOnly keeps the files", plain, func(s subject) {
		s.output("echo a > f; echo b > ~/f; echo c > /tmp/f")
		s.setReadOnly(true)
		s.failsReadOnly("echo more >> f", "rm f", "chmod 600 f", "mv f g")
		s.expectDenied(remove("f"), "filesystem.readOnly")
		s.expect("cat f ~/f /tmp/f", "a\nb\nc")
		s.setReadOnly(false)
		s.expect("echo more >> f; cat f ~/f /tmp/f", "a\nmore\nb\nc")
	})

	s.test(t, "blocked paths hold through links",
		fileRules(protocol.FilesystemPolicy{BlockedPaths: []string{"*.key", "/private/"}}), func(s subject) {
			s.output("mkdir private; echo s | tee a.key private/f open; ln -s a.key one; " +
				"ln -s /workspace/one /tmp/two; ln -s private dir; ln -s new.key dangling; ln -s open named.key")
			for _, path := range []string{"a.key", "x/../a.key", "one", "/tmp/two", "dir/f", "named.key"} {
				s.expectDenied(read(path), "filesystem.blockedPaths")
				s.expectDenied(overwrite(path, "x"), "filesystem.blockedPaths")
				s.expectDenied(edit(path, protocol.Edit{OldContent: "s", NewContent: "x"}), "filesystem.blockedPaths")
			}
			s.expectDenied(overwrite("dangling", "x"), "filesystem.blockedPaths")
			s.expectDenied(create("dir/new/f", "x"), "filesystem.blockedPaths")
			s.expectDenied(remove("dir/f"), "filesystem.blockedPaths")
			s.succeed(remove("one")) // the link, and not what it leads to
			s.expect("cat a.key private/f open; ls private", "s\ns\ns\nf")
		})

	s.test(t, "a link does not lead out of the allowed paths",
		fileRules(protocol.FilesystemPolicy{AllowedPaths: []string{"/src"}}), func(s subject) {
			s.succeed(create("src/f", "x"))
			s.output("echo s > other; ln -s .. src/up")
			s.expectDenied(read("src/up/other"), "filesystem.allowedPaths")
			s.expectDenied(create("src/up/new", "x"), "filesystem.allowedPaths")
			s.succeed(read("src/up/src/f"))
		})
}
