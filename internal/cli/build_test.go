package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// needsBuilds skips a test where spaces cannot have sudo.
func (u *user) needsBuilds() *user {
	if u.run("exec", "--sudo", "--", "true").code != 0 {
		u.Skip("needs root, or a range in /etc/subuid")
	}
	return u
}

func TestADirectoryIsBuiltHereOrOnTheServer(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.needsBuilds()
		u.write("app/ci/Dockerfile", "\ufeffFROM host\r\nARG WHO\r\nWORKDIR /app\r\nCOPY . .\r\nRUN echo \"hi \\\r\n$WHO\" | tee made\r\n")
		u.write("app/.dockerignore", ".*\nci\nlogs\n!logs/keep\n")
		for _, name := range []string{"main.py", ".env", "logs/keep", "logs/drop"} {
			u.write("app/"+name, "")
		}
		u.write("secret", "of the host")
		u.must(os.Symlink(filepath.Join(u.dir, "secret"), filepath.Join(u.dir, "app", "link")))

		build := []string{"image", "build", place, "-t", "app:v1", "-f", "app/ci/Dockerfile", "--build-arg", "WHO", "app"}
		u.with("WHO=you").run(build...).exits(0, "=> line 5: RUN echo", "\nhi you\n").prints("app:v1\n")
		u.with("WHO=you").run(build...).exits(0, "| tee made (cached)")
		u.wantListed("app:v1", true, place)
		u.run("exec", place, "--image", "app:v1", "--", "sh", "-c", "id -un; find . | sort | xargs; test ! -e link").
			exits(0).prints("root\n. ./link ./logs ./logs/keep ./made ./main.py\n")

		fromStdin := []string{"image", "build", place, "-t", "other", "-f", "-", "app"}
		u.feed("FROM app:v1\nCOPY link /", fromStdin...).exits(1, "line 2", "no link leads outside")
		u.feed("FROM app:v1\nRUN getent hosts a.test", fromStdin...).exits(1, "line 2", "--allow-net")
		u.feed("FROM host\nONBUILD RUN true", fromStdin...).exits(1, "line 2", "ONBUILD is not supported")
		u.wantListed("other", false, place)
		u.run("image", "prune", place).exits(0).prints("2\n")
		u.run("image", "rm", place, "app:v1").exits(0)
		if left, _ := filepath.Glob(filepath.Join(u.dataDir, "snapshots", "*")); len(left) > 0 {
			u.Errorf("left %v", left)
		}
	})
}

func TestALocalBuildWorksBesideTheServer(t *testing.T) {
	u := newUser(t).needsBuilds()
	s := u.serve()
	build := func(text string) {
		u.feed("FROM host\nRUN echo "+text+" > /said", "image", "build", "-t", "app", "-f", "-", ".").exits(0)
	}
	build("first")
	id := u.run("create", "--image", "app").line()
	build("second")
	u.run("image", "prune").exits(0)
	u.run("pause", id).exits(0)
	u.run("exec", "--space", id, "--", "cat", "/said").prints("first\n")
	u.run("exec", "--remote", "--image", "app", "--", "cat", "/said").prints("second\n")

	// A build of the server's keeps a step that it took from the cache, though another process clears that.
	const stages = "FROM host AS one\nRUN echo kept > /f\n"
	u.feed(stages, "image", "build", "-t", "app", "-f", "-", ".").exits(0)
	u.feed("FROM host\nRUN true", "image", "build", "-t", "app", "-f", "-", ".").exits(0)
	_, err := s.client().BuildImage(t.Context(), protocol.BuildOptions{
		Name: "app", Dockerfile: stages + "FROM host\nRUN echo begun; sleep 2\nCOPY --from=one /f /f",
	}, nil, func(log protocol.BuildLog) error {
		if log.Kind == protocol.LogStdout {
			u.run("image", "prune").exits(0)
		}
		return nil
	})
	u.must(err)
}

func TestAnInterruptedBuildNamesItsLineAndEndsItsStep(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.needsBuilds()
		u.write("Dockerfile", "FROM host\nRUN true\nRUN echo begun; sleep 600\n")
		log, err := os.Create(filepath.Join(u.TempDir(), "log"))
		u.must(err)
		defer log.Close()
		says := func(text string) bool {
			all, _ := os.ReadFile(log.Name())
			return strings.Contains(string(all), text)
		}
		command := u.command("image", "build", place, "-t", "app", ".")
		command.Stderr = log
		u.must(command.Start())
		u.eventually("the step begins", func() bool { return says("\nbegun") })
		u.must(command.Process.Signal(syscall.SIGINT))
		if _ = command.Wait(); command.ProcessState.ExitCode() != 130 || !says("cancelled at line 3") {
			u.Errorf("got %v, and no word of the line", command.ProcessState)
		}
		// A step that still ran would keep the image below it.
		u.run("image", "prune", place).exits(0).prints("1\n")
		u.eventually("nothing is left", func() bool {
			left, _ := filepath.Glob(filepath.Join(u.dataDir, "snapshots", "*"))
			return len(left) == 0
		})
	})
}

func TestBuildSaysWhatIsWrongWithItsArguments(t *testing.T) {
	u := newUser(t)
	u.write("empty/Dockerfile", "")
	u.write("Dockerfile", "FROM host")
	for says, args := range map[string][]string{
		"-t NAME .":            {"."},
		"give the directory":   {"-t", "app"},
		"has a Dockerfile":     {"-t", "app", "absent"},
		"is empty":             {"-t", "app", "empty"},
		"not a directory":      {"-t", "app", "-f", "Dockerfile", "Dockerfile"},
		"--allow-net":          {"-t", "app", "--network", "host", "."},
		"name: must be":        {"-t", "a b", "."},
		"of your own; give -t": {"--remote"},
	} {
		u.run(append([]string{"image", "build"}, args...)...).exits(2, says)
	}
	u.with("AGENT_SPACES_ALLOW_ROOT=false").run("image", "build", "-t", "app", ".").exits(1, "--allow-root")
}

// The base image's package managers only record their calls, so that nothing is downloaded.
func TestTheStandardAndTheDesktopImageAreBuiltWithNoDockerForAllKeys(t *testing.T) {
	machinetest.Long(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root, for an image's files to keep their owners")
	}
	u := newUser(t)
	u.run("image", "import", u.rootFilesystem(), "rootfs").exits(0)
	u.write("record", `#!/bin/sh
echo "${0##*/}" >> /etc/calls
case ${0##*/} in
npm) mkdir -p package/bin && touch package/bin/bun && tar -czf bun.tgz package ;;
python3) d=/opt/code-server/share/code-server && mkdir -p $d/lib $d/bin && cp /bin/true $d/bin/code-server ;;
esac`)
	u.write("Dockerfile", "FROM rootfs\nENV OF_BASE=kept\nCOPY --chmod=755 record /usr/local/sbin/\n"+
		"RUN cd /usr/local/sbin && for name in apt-get pip npm python3; do ln record $name; done")
	u.run("image", "build", "-t", "base", ".").exits(0)
	u.run("image", "build", "desktop", "--base", "base").exits(0).prints("agent-spaces/desktop\n")

	u.serve()
	key := decodeLines[struct{ Key string }](u.run("keys", "create", "--json", "ordinary").exits(0))[0].Key
	const look = `echo $(whoami) $PWD $OF_BASE $(cat /etc/calls; stat -c %G /etc/shadow /usr/bin/bash); ! command -v sudo`
	for image, calls := range map[string]string{"standard": "", "desktop": "apt-get apt-get pip python3 "} {
		u.with("AGENT_SPACES_API_KEY="+key).run("exec", "--remote", "--image", "agent-spaces/"+image, "--", "sh", "-c", look).
			exits(0).prints("agent /workspace kept apt-get apt-get pip npm " + calls + "shadow root\n")
		u.wantListed("agent-spaces/"+image+":building", false)
	}
}
