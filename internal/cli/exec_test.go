package cli_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestExecPassesBytesArgumentsAndTheExitCode(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		for _, input := range []string{"", "a\n\n\r\nb", "x\xff\x00y", strings.Repeat("日本", 500_000)} {
			u.feed(input, "exec", place, "--", "cat").exits(0).prints(input)
		}
		u.run("exec", place, "printf", "[%s]", "it's", "$HOME", "", "--json").exits(0).prints("[it's][$HOME][][--json]")
		u.run("exec", place, "--", "sh", "-c", "echo oops >&2; exit 7").exits(7, "oops").prints("")
		u.run("exec", place, "--", "no-such-program").exits(127, "no-such-program")
		u.run("exec", place, "--", "while").exits(127, "while")
		u.with("MINE=passed", "SECRET=kept").run("exec", place, "--env", `V=a "b",$c`,
			"--env", "MINE", "--", "sh", "-c", `echo "$V|$MINE|$SECRET"`).
			exits(0).prints(`a "b",$c|passed|` + "\n")

		event := decodeLines[protocol.Event](
			u.run("exec", place, "--json", "--", "sh", "-c", `printf 'x\377'; exit 3`).exits(3))[0]
		if event.ExitCode != 3 || event.Success || event.StdoutBase64 != "eP8=" {
			u.Errorf("got %+v", event)
		}
	})
}

func TestExecSaysWhyItEndedACommand(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.run("exec", place, "--timeout", "1s", "--", "sh", "-c", "echo hi; sleep 30").
			exits(124, "timed out").prints("hi\n")
		hog := `[ "$PWD" = /workspace ] && exec dd if=/dev/zero of=/dev/null bs=256M count=100`
		u.run("exec", place, "--memory", "64m", "--", "sh", "-c", hog).exits(137, "out of memory")
	})
}

func TestExecRefusesWith125AndRunsNothing(t *testing.T) {
	u := newUser(t)
	u.write("bad.yaml", "maxSpace: 1")
	for said, flags := range map[string][]string{
		"unknown flag":      {"--nope"},
		"such as 512m":      {"--memory", "lots"},
		"ceiling":           {"--cpus", "4000"},
		"py:3":              {"--image", "py:3"},
		"lax":               {"--policy", "lax"},
		"missing.txt":       {"--copy", "missing.txt"},
		"/etc":              {"--copy", "bad.yaml:/etc/x"},
		"did you mean":      {"--config", "bad.yaml"},
		"auto, native":      {"--backend", "vm"},
		"no API key":        {"--remote"},
		"go with --space":   {"--space", "spc_1", "--memory", "1g"},
		"want a space's id": {"--space", ""},
	} {
		u.run(append(append([]string{"exec"}, flags...), "--", "echo", "ran")...).exits(125, said).prints("")
	}
	u.run("exec").exits(125, "usage")
	u.wantNoOwners()
}

func TestExecStartsAndCopiesInItsWorkdir(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("in.txt", "A")
		u.run("exec", place, "--workdir", "/tmp/app", "--copy", "in.txt", "--out", "out", "--",
			"sh", "-c", "pwd; cp in.txt made").exits(0).prints("/tmp/app\n")
		u.wantFile("out/made", "A")
	})
}

func TestExecNamesAUserInASpaceThatExists(t *testing.T) {
	u := newUser(t).needsBuilds()
	u.serve()
	id := strings.TrimSpace(u.run("create", "--sudo").exits(0).stdout)
	u.run("exec", "--space", id, "--user", "root", "--", "id", "-u").exits(0).prints("0\n")
	u.run("exec", "--space", id, "--", "id", "-u").exits(0).prints("1000\n")
	u.run("mcp", "--space", id, "--user", "root").exits(2, "cannot go with --space")
}

func TestExecCopiesInAndOutButFollowsNoLinkOut(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("tools/go.sh", "#!/bin/sh\ncat in.txt /tmp/b.txt sub/in.txt >made; ln -s /etc/hostname leak; exit 3")
		u.write("in.txt", "A")
		u.run("exec", place, "--copy", "tools", "--copy", "in.txt", "--copy",
			"in.txt:/tmp/b.txt", "--copy", "in.txt:sub/", "--out", "out", "--", "tools/go.sh").
			exits(3, "skipped leak")
		u.wantFile("out/made", "AAA")
		if _, err := os.Lstat(u.dir + "/out/leak"); err == nil {
			u.Error("a link to a host file came out")
		}
		u.run("exec", place, "--copy", ".", "--", "ls").exits(0).prints("in.txt\nout\ntools\n")
	})
}

func TestExecForwardsSignals(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM} {
			p := u.start("exec", place, "--", "sh", "-c", "trap 'exit 9' "+name+"; echo ready; sleep 30 & wait")
			p.readLine()
			if code := p.end(signal); code != 9 {
				u.Errorf("SIG%s: exit code %d, stderr: %s", name, code, &p.stderr)
			}
		}
	})
}

func TestExecStreamsItsInput(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		p := u.start("exec", place, "--", "sh", "-c", `read a; echo "<$a>"; read b; echo "<$b>"; exit 3`)
		for _, word := range []string{"one", "two"} {
			_, err := fmt.Fprintln(p.stdin, word)
			u.must(err)
			if line := strings.TrimSpace(p.readLine()); line != "<"+word+">" {
				u.Errorf("got %q for %q", line, word)
			}
		}
		if code := p.wait(); code != 3 {
			u.Errorf("exit code %d, stderr: %s", code, &p.stderr)
		}

		large := make([]byte, 100<<20)
		_, _ = rand.Read(large)
		u.feed(string(large), "exec", place, "--disk", "64m", "--", "sha256sum").
			exits(0).prints(fmt.Sprintf("%x  -\n", sha256.Sum256(large)))
	})
}

func TestAServerJudgesTheScriptThatAShellReadsFromStdin(t *testing.T) {
	u := newUser(t)
	u.serve()
	u.write("ask.yaml", askAboutTee)
	u.feed("echo ran", "exec", "--remote", "--policy", "ask.yaml", "sh").exits(0).prints("ran\n")
	u.feed("echo ran | tee", "exec", "--remote", "--policy", "ask.yaml", "sh").exits(125, "nobody can be asked")
	u.feed("sudo true", "exec", "--remote", "sh").exits(125, "blocked")
}

func TestExecCleansUpWhenItsReaderLeavesOrItIsInterrupted(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		p := u.start("exec", place, "--timeout", "30", "--", "yes")
		u.must(p.stdin.Close())
		p.readLine()
		u.must(p.stdout.Close())
		if code := p.wait(); code != 141 || strings.Contains(p.stderr.String(), "pipe") {
			u.Errorf("exit code %d, stderr: %s", code, &p.stderr)
		}

		p = u.start("exec", place, "--", "sh", "-c", "echo ready; exec sleep 30")
		u.must(p.stdin.Close())
		p.readLine()
		if code := p.end(syscall.SIGTERM); code != 143 {
			u.Errorf("exit code %d, stderr: %s", code, &p.stderr)
		}
	})
}

func TestDoctorTriesASpaceAndFailsIfItCannot(t *testing.T) {
	u := newUser(t)
	report := u.run("doctor").line()
	if !strings.Contains(report, "ran a command") || !strings.Contains(report, "memory") {
		t.Errorf("got %s", report)
	}
	if report := u.run("doctor", "--json", "--guest-path", "missing").
		exits(1, "missing").stdout; !strings.Contains(report, `"ok":false`) {
		t.Errorf("got %s", report)
	}
	u.wantNoOwners()
}

func TestANewUsersSlipsAreExplained(t *testing.T) {
	u := newUser(t)
	u.write("main.sh", "exit 3")
	u.run("exec", "echo hi").exits(127, "spaces exec -- sh -c 'echo hi'")
	u.run("exec", "cat", "main.sh").exits(1, "needs your main.sh, give --copy .")
	if said := u.run("exec", "--copy", ".", "sh", "main.sh").exits(3).stderr; strings.Contains(said, "--copy") {
		t.Errorf("the file was there, but: %s", said)
	}
	u.run("run", "main.sh").exits(2, "spaces exec --copy main.sh")
	u.run("completion", "tcsh").exits(2, "tcsh").prints("")
}
