package sandboxtest

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// expectReason runs a file operation that must fail for one of the reasons.
func (s subject) expectReason(operation protocol.Operation, reasons ...protocol.FileReason) {
	s.Helper()
	event := s.do(operation)
	for _, reason := range reasons {
		if event.Details["reason"] == string(reason) && strings.Contains(event.Error, operation.Path) {
			return
		}
	}
	s.Errorf("%s %s: got %q with %v, want %v", operation.Type, operation.Path, event.Error, event.Details, reasons)
}

func anyPath(s subject) {
	s.output("ln -s /etc settings")
	accounts := s.output("cat /etc/passwd")
	for _, name := range []string{"/etc/passwd", "../etc/passwd", "settings/passwd"} {
		if got := s.succeed(read(name)).Content; got != accounts {
			s.Errorf("%s holds %q", name, got)
		}
	}
	const online = "/sys/devices/system/cpu/online" // whose size is not that of its content
	if got, want := s.succeed(read(online)).Content, s.output("cat "+online); got != want {
		s.Errorf("%s holds %q, want %q", online, got, want)
	}
	s.succeed(create("/dev/shm/d/f", "x"))
	s.expect("cat /dev/shm/d/f; rm -r /dev/shm/d", "x")
	command := shell("pwd")
	command.Cwd = "/usr/bin"
	if got := s.succeed(command).Stdout; got != "/usr/bin\n" {
		s.Errorf("a command started in %q", got)
	}
	listing, err := s.space().Files().List(s.Context(), "/", false)
	must(s, err)
	if want := strings.Fields(s.output("ls -A /")); len(listing.Files) != len(want) {
		s.Errorf("listed %v, want %v", listing.Files, want)
	}
	for _, device := range []string{"/dev/zero", "/dev/null", "/dev/ptmx"} {
		s.expectRefused(read(device), "not a regular file")
		s.expectRefused(overwrite(device, "x"), "not a regular file")
	}
	s.expectRefused(read("/proc/meminfo"), "use a command")
}

func writeRights(s subject) {
	s.output("mkdir shut; for f in sealed shut/open; do echo long and old > $f; done; chmod 444 sealed; chmod 555 shut")
	defer s.output("chmod 755 shut")
	s.expectReason(overwrite("sealed", "new"), protocol.ReasonPermissionDenied)
	s.expectReason(edit("sealed", protocol.Edit{OldContent: "old", NewContent: "new"}), protocol.ReasonPermissionDenied)
	s.expectReason(create("shut/new", "new"), protocol.ReasonPermissionDenied)
	s.expectReason(remove("shut/open"), protocol.ReasonPermissionDenied)
	s.expectReason(overwrite("/etc/passwd", ""), protocol.ReasonPermissionDenied, protocol.ReasonReadOnly)

	cut := errors.New("cut off")
	content := io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), iotest.ErrReader(cut))
	if _, err := s.space().Files().Write(s.Context(), "shut/open", content); !errors.Is(err, cut) {
		s.Errorf("got %v", err)
	}
	s.expect("cat sealed shut/open", "long and old\nlong and old")
	s.succeed(overwrite("shut/open", "new"))
	s.expect("cat shut/open; echo; ls -A shut; ls -A /tmp | grep -c spaces-; true", "new\nopen\n0")

	s.output("mkdir -m 300 blind")
	s.succeed(create("blind/f", "x"))
	s.expect("cat blind/f; chmod 700 blind", "x")
	s.succeed(remove("sealed")) // as rm -f would
}

func failureReasons(s subject) {
	s.output("mkdir -p dir/sub; touch file")
	s.expectReason(read("missing/f"), protocol.ReasonNotFound)
	s.expectReason(read("dir"), protocol.ReasonIsDirectory)
	s.expectReason(create("file/f", ""), protocol.ReasonNotDirectory)
	s.expectReason(create("file", ""), protocol.ReasonExists)
	s.expectReason(remove("dir"), protocol.ReasonNotEmpty)
	_, err := s.space().Files().List(s.Context(), "file", false)
	if protocol.ReasonOf(err) != protocol.ReasonNotDirectory {
		s.Errorf("listing a file gave %v", err)
	}
	_, err = s.space().Files().Write(s.Context(), "new/", strings.NewReader("x"))
	s.wantReason(err, protocol.ReasonIsDirectory)
	_, err = s.space().Files().As(protocol.UserRoot).Stat(s.Context(), "file")
	s.expectError(err, protocol.CodeValidation, `"sudo"`)
}

func (s *suite) workdir(t *testing.T) {
	const dir = "/tmp/made/project"
	canFork := !s.backend.Traits().NoSnapshots
	options := fileRules(protocol.FilesystemPolicy{BlockedPaths: []string{"src/secret"}})
	options.Workdir = dir
	s.test(t, "WorkStartsInTheWorkdirWhichIsMade", options, func(s subject) {
		s.succeed(create("src/f", "x"))
		s.expect("pwd; cat src/f; ls /workspace", dir+"\nx")
		s.expectDenied(create(dir+"/src/secret", "x"), "filesystem.blockedPaths")
		command := shell("pwd")
		command.Cwd = "src"
		if got := s.succeed(command).Stdout; got != dir+"/src\n" {
			s.Errorf("a command started in %q", got)
		}
		var out bytes.Buffer
		_, err := s.space().Exec(s.Context(), space.Command{Argv: []string{"pwd"}, Stdout: &out, Stderr: &out})
		if err != nil || out.String() != dir+"\n" {
			s.Errorf("a program started in %q, %v", &out, err)
		}
		_, err = s.space().Processes().Start(s.Context(), protocol.ProcessOptions{Command: "pwd > process"}, nil)
		must(s, err)
		eventually(s, "the process has written", func() bool { return s.do(read("process")).Content == dir+"\n" })
		cell := protocol.Operation{Type: protocol.OpCode, Code: "import os; print(os.getcwd())", Timeout: command.Timeout}
		if got := s.succeed(cell).Stdout; got != dir+"\n" {
			s.Errorf("a kernel started in %q", got)
		}
		for _, name := range []string{".", ".."} {
			s.expectError(s.space().Files().Delete(s.Context(), name, true), protocol.CodeValidation, "cannot be deleted")
			s.expectError(s.move(name, "/tmp/away"), protocol.CodeValidation, "cannot be moved")
		}
		if canFork {
			s.fork().expect("pwd; cat src/f", dir+"\nx")
		}
	})
	options = fileRules(protocol.FilesystemPolicy{AllowedPaths: []string{"./src"}, BlockedPaths: []string{"src/secret"}})
	options.Workdir = dir
	s.test(t, "RulesHoldInAWorkdirThatIsALink", options, func(s subject) {
		s.output("mkdir src; echo x | tee src/f src/secret; ln -s secret src/link; mv $PWD /tmp/real; ln -s /tmp/real $PWD")
		s.succeed(read("src/f"))
		s.expectDenied(read("src/link"), "filesystem.blockedPaths")
	})
	t.Run("WithSudoAnyUserWorksOnTheImagesFiles", s.imageFiles)
	t.Run("AWorkdirThatCannotBeMadeIsRefused", func(t *testing.T) {
		_, err := s.service.Create(t.Context(), caller, protocol.SpaceOptions{Workdir: "/usr/no/such"})
		subject{T: t}.expectError(err, protocol.CodeValidation, `workdir: is not a directory of the image`)
	})
}

func (s *suite) imageFiles(t *testing.T) {
	options := protocol.SpaceOptions{Sudo: true, Workdir: "/testbed"}
	created, err := s.service.Create(t.Context(), caller, options)
	if protocol.CodeOf(err) == protocol.CodeNotSupported { // the group Root checks when that is right
		return
	}
	must(t, err)
	box := subject{T: t, service: s.service, id: created.ID()}
	defer box.destroy()
	box.output(insideOnly)
	asRoot := func(operation protocol.Operation) protocol.Operation {
		operation.User = protocol.UserRoot
		return operation
	}
	change := protocol.Edit{OldContent: "1", NewContent: "2"}
	box.succeed(create("m.py", "x = 1"))
	box.succeed(asRoot(edit("/testbed/m.py", change)))
	box.succeed(asRoot(create("roots", "1")))
	box.expectReason(edit("roots", change), protocol.ReasonPermissionDenied)
	box.succeed(asRoot(shell("chmod 666 roots")))
	box.succeed(edit("roots", change))
	box.expect("pwd; stat -c %U . m.py roots; cat m.py roots", "/testbed\nagent\nagent\nroot\nx = 22")

	hosts := box.succeed(read("/etc/hosts")).Content + "127.0.0.1 added\n" // in a container it is a mount point
	box.succeed(asRoot(overwrite("/etc/hosts", hosts)))
	box.expect("tail -n 1 /etc/hosts; ls -A /etc | grep -c spaces-; true", "127.0.0.1 added\n0")

	// overlayfs cannot rename a directory of the image.
	const describe = "; find . -printf '%p %y %m %U %l\\n' | sort | cksum"
	before := strings.TrimSpace(box.output("cd /usr/share/base-files" + describe))
	watch, err := box.space().Files().As("12:34").Watch(t.Context(), "/usr/share/base-files", true)
	must(t, err)
	watch.Close()
	must(t, box.space().Files().As(protocol.UserRoot).Move(t.Context(),
		protocol.Move{Source: "/usr/share/base-files", Target: "/usr/share/moved"}))
	box.expect("test ! -e /usr/share/base-files && cd /usr/share/moved"+describe, before)

	box.succeed(asRoot(create("~/own", "x")))
	box.succeed(asRoot(shell("chmod 600 /root/own")))
	box.expectReason(read("/root/own"), protocol.ReasonPermissionDenied)
	for _, name := range []string{"/proc/1/environ", "/proc/self/mem", "/dev/fd/3"} {
		box.expectReason(asRoot(read(name)), protocol.ReasonPermissionDenied)
	}
	_, err = box.space().Files().As("nobody-here").Stat(t.Context(), "m.py")
	box.expectError(err, protocol.CodeValidation, "nobody-here")
}
