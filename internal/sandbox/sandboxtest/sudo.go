package sandboxtest

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// accounts adds dev, who is in the group staff2 and has no home yet, and ci, whom sudoers lists by a group.
const accounts = `printf '%s\n' 'dev:*:1001:1001::/home/dev:/bin/sh' 'ci:*:1002:1002::/home/ci:/bin/sh' >> /etc/passwd
printf '%s\n' dev:x:1001: ci:x:1002: staff2:x:77:ci,dev builders:x:78:ci >> /etc/group
mkdir -p /etc/sudoers.d; echo '%builders  ALL=(ALL) NOPASSWD: ALL # for CI' > /etc/sudoers.d/builders
chmod 750 /etc/sudoers.d; chmod 440 /etc/sudoers.d/builders`

func as(user protocol.User, operation protocol.Operation) protocol.Operation {
	operation.User = user
	return operation
}

func (s subject) expectAs(user protocol.User, command, want string) {
	s.Helper()
	if got := strings.TrimSpace(s.succeed(as(user, shell(command))).Stdout); got != want {
		s.Errorf("%s, as %s: got %q, want %q", command, user, got, want)
	}
}

// sudo runs on a backend that gives a root.
func (s *suite) sudo(t *testing.T) {
	gVisor := s.backend.Traits().OwnKernel
	s.test(t, "WithSudo", protocol.SpaceOptions{Sudo: true}, func(source subject) {
		source.succeed(as("root", shell(insideAsRoot+accounts)))
		source.users()
		source.sudoCommand(gVisor)
		if s.backend.Traits().NoSnapshots {
			return
		}
		source.output("sudo sh -c 'echo kept > ~/f'")
		saved := source.snapshot("accounts")
		source.pause()
		for _, each := range []subject{source, source.fork(), s.newSpace(source.T, saved)} {
			each.expect("id -un; sudo cat /root/f", "agent\nkept")
		}
		saved.User = "dev"
		dev := s.newSpace(source.T, saved)
		dev.expect("id -un; echo ~; touch made ~/made; sudo id -un", "dev\n/home/dev\nroot")
		dev.expectValue(cell("import os; os.getuid(), os.environ['HOME']"), "(1001, '/home/dev')")
		dev.forkKernel("default", "copy")
		dev.expectValue(python("copy", "os.system('echo > /dev/stdout'), os.getuid()"), "(0, 1001)")
		saved.User = "nosuch"
		source.expectError(errorOf(s.service.Create(t.Context(), caller, saved)), protocol.CodeValidation, `"nosuch"`)
	})
	s.test(t, "WithoutSudo", plain, func(s subject) {
		s.expectRefused(as("root", shell("id")), `"sudo": true`)
		s.expectError(s.trySpawn(protocol.ProcessOptions{Command: "id", User: "root"}), protocol.CodeValidation, "sudo")
		s.expectAs("agent", "id -u", "1000")
	})
}

func (s subject) users() {
	const who = `echo $(id -u) $(id -G) $USER $HOME ${PATH%%:*}`
	s.step("a command runs as the user that it names", func(s subject) {
		s.expect(who, "1000 1000 agent /home/agent /home/agent/.local/bin")
		s.expectAs("root", who, "0 0 root /root /root/.local/bin")
		s.expectAs("dev", who+"; touch ~/f", "1001 1001 77 dev /home/dev /home/dev/.local/bin")
		for _, user := range []protocol.User{"agent", "dev"} {
			s.expectAs(user, "echo out > /dev/stdout", "out")
		}
		s.expectAs("4242:77", "id -u; id -G", "4242\n77")
		s.spawnWith(protocol.ProcessOptions{Command: "id -un > $(tty)", User: "dev", PTY: true}).expectExitWith(0, "dev\r\n")
		s.expectRefused(as("nosuch", shell("id")), `"nosuch"`, "useradd")
	})
	s.step("only root has root's rights", func(s subject) {
		s.expectAs("root", "mkdir -m 700 /closed; cp /usr/bin/id /closed; install -m 4755 /closed/id /usr/bin", "")
		for _, user := range []protocol.User{"agent", "dev"} {
			s.expectAs(user, `test ! -w /etc/passwd -a ! -r /closed && test $(id -u) != 0 &&
				awk '/^Cap(Eff|Prm)/ { print $2 + 0 }' /proc/self/status`, "0\n0")
			inside := as(user, shell("true"))
			inside.Cwd = "/closed"
			s.expectRefused(inside, "permission denied")
			if event := s.do(as(user, protocol.Operation{Type: protocol.OpShell, Argv: []string{"/closed/id"}})); event.Success {
				s.Errorf("%s ran a program in root's directory", user)
			}
		}
	})
	s.step("a file call has its user's rights", func(s subject) {
		write := func(path string) protocol.Operation {
			return protocol.Operation{Type: protocol.OpCreateFile, Path: path, Content: "x"}
		}
		s.succeed(as("root", write("/closed/new/f")))
		s.succeed(as("dev", write("~/new")))
		s.expectAs("root", "stat -c %U:%G /closed/new /closed/new/f /home/dev/new", "root:root\nroot:root\ndev:dev")
		s.expectAs("root", "chgrp 77 /closed; chmod 750 /closed", "")
		read := protocol.Operation{Type: protocol.OpReadFile, Path: "/closed/new/f"}
		s.succeed(as("dev", read))
		for range 20 { // no thread keeps the rights of an earlier call
			s.succeed(as("root", read))
			s.expectRefused(read, "permission")
		}
		s.expectRefused(as("dev", write("/etc/new")), "permission")
	})
	s.step("a file call follows no link that another user has left in a shared directory", func(s subject) {
		s.expectAs("dev", "ln -s /etc/passwd /tmp/planted", "")
		s.expectReason(as("root", read("/tmp/planted")), protocol.ReasonPermissionDenied)
		s.succeed(as("dev", read("/tmp/planted")))
	})
	s.step("a slow upload holds no thread of the guest", slowUploads)
}

func slowUploads(s subject) {
	const uploads = 3 * wire.GuestThreads
	var written sync.WaitGroup
	var senders []*io.PipeWriter
	for i := range uploads {
		content, sender := io.Pipe()
		senders = append(senders, sender)
		written.Go(func() {
			defer content.Close()
			if _, err := s.space().Files().As("dev").Write(s.Context(), fmt.Sprint("~/slow/", i), content); err != nil {
				s.Error(err)
			}
		})
		_, _ = sender.Write([]byte("x")) // a failure shows above
	}
	s.expect(fmt.Sprintf("awk '/^Threads/ { print ($2 < %d) }' /proc/1/status", 2*wire.GuestThreads), "1")
	for _, sender := range senders {
		_ = sender.Close()
	}
	written.Wait()
	s.expect("find /home/dev/slow -type f -user dev -size 1c | wc -l", fmt.Sprint(uploads))
}

func (s subject) sudoCommand(gVisor bool) {
	for name, test := range map[string][2]string{
		"it runs as root":      {`sudo sh -c 'echo $(id -u) $HOME $SUDO_USER $PWD'`, "0 /root agent /workspace"},
		"or as another":        {`sudo -u dev id -un; sudo -nHu'#1002' id -un; sudo --user=dev -g staff2 id -g`, "dev\nci\n77"},
		"or from root":         {`sudo sudo -u dev sh -c 'id -un; echo $SUDO_USER'`, "dev\nroot"},
		"stdin and stderr":     {`echo hi | sudo tee /etc/motd2; sudo sh -c 'cat /etc/motd2 >&2' 2>&1 >/dev/null`, "hi\nhi"},
		"exit codes":           {`sudo sh -c 'exit 7'; echo $?; sudo sh -c 'kill -9 $$'; echo $?`, "7\n137"},
		"variables":            {`export A=1 B=2; for o in C=3 -E --preserve-env=B; do sudo $o sh -c 'echo $A$B$C'; done`, "3\n12\n2"},
		"the proxy":            {`https_proxy=p sudo printenv https_proxy`, "p"},
		"arguments stay whole": {`sudo printf '%s|' '' 'a b' $'\xff' | od -An -tx1`, "7c 61 20 62 7c ff 7c"},
		"many arguments":       {`sudo sh -c 'echo $#' - $(seq 100000)`, "100000"},
		"a login shell":        {`sudo -i echo '$HOME' '$(id)' 'a  b'; echo pwd | sudo -iu dev`, "/root $(id) a  b\n/home/dev"},
		"a closed directory":   {`mkdir -m 700 ~/own; cd ~/own; sudo -u dev /bin/pwd -P`, "/home/agent/own"},
		"a script with no #!":  {`echo 'id -u' > /tmp/s; chmod +x /tmp/s; sudo /tmp/s`, "0"},
		"installers' probes":   {`sudo -v && sudo -k && sudo -n true && sudo -n -l /bin/sh`, "/bin/sh"},
		"su":                   {`sudo su dev -c 'id -un'; sudo su agent -c 'id -un'`, "dev\nagent"},
		"mistakes": {
			`for o in nosuch '-u nosuch id' '-e f' -u ''; do sudo $o 2>/tmp/e; echo $? $(head -1 /tmp/e | cut -c-36); done`,
			"1 sudo: nosuch: command not found\n1 sudo: the space has no user \"nosuch\"\n" +
				"1 sudo: -e is not supported\n1 sudo: -u needs a value\n1 sudo: no command",
		},
		"only for those allowed": {
			`sudo -u ci sudo id -u; sudo -u dev sudo id -u 2>&1 | cut -d';' -f1`, "0\nsudo: dev may not use sudo",
		},
		"signals": {
			`sudo sh -c 'trap "echo got; exit 3" TERM; touch /tmp/up; sleep 30 & wait' &
			until [ -e /tmp/up ]; do sleep 0.01; done; kill $!; wait $!; echo $?`, "got\n3",
		},
	} {
		s.step("sudo: "+name, func(s subject) { s.expect(test[0], test[1]) })
	}
	s.step("sudo keeps no_new_privs", func(s subject) {
		s.expect(`sudo python3 -c 'import ctypes; print(ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))'`, "1")
	})
	s.step("a timeout ends what sudo started", func(s subject) {
		slow := shell("sudo sh -c 'setsid sleep 4711 & echo started; sleep 4711'")
		slow.Timeout = 1500
		if event := s.do(slow); !event.TimedOut || event.Stdout != "started\n" {
			s.Errorf("got %+v", event)
		}
		s.expect(count("sleep?4711"), "0")
	})
	s.step("sudo on a terminal", func(s subject) {
		options := onTerminal(`sudo sh -c 'stty size; read line; echo "got $line"; exit 5'; echo "code $?"`)
		options.Cols, options.Rows = 100, 30
		p := s.spawnWith(options)
		p.waitForOutput("30 100\r\n") // or the echo of the input could come before the end of the line
		p.send("abc\n")
		p.expectExitWith(0, "30 100\r\nabc\r\ngot abc\r\ncode 5\r\n")
		if gVisor {
			return
		}
		p = s.spawnWith(onTerminal(`sudo sh -c 'trap "stty size" WINCH; echo ready > /dev/tty; while sleep 0.05; do :; done'`))
		p.waitForOutput("ready")
		must(s, p.attach().Resize(s.Context(), protocol.TerminalSize{Cols: 132, Rows: 50}))
		p.waitForOutput("50 132")
		p.send("\x03")
		p.expectExit(130)
	})
}
