package deploy_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
)

// The stand-in for Go compiles nothing, so the real one judges what it was given.
func TestTheBuildGetsAllThatTheProgramsAreMadeOf(t *testing.T) {
	t.Parallel()
	buildImage(t)
	sh, copied := atEngine(t), t.TempDir()
	container := sh.run("docker", "create", buildStage, "unused")
	defer sh.run("docker", "rm", container)
	sh.run("docker", "cp", container+":/src/.", copied)

	list := []string{
		"go", "list", "-deps", "-f",
		"{{.ImportPath}} {{.GoFiles}} {{.EmbedFiles}}", "./cmd/spaces", "./cmd/spaces-guest",
	}
	want := sh.run(list...)
	sh.dir = copied
	if got := sh.run(list...); got != want {
		t.Errorf(".dockerignore leaves out files of these packages: %q",
			slices.DeleteFunc(strings.Split(want, "\n"), func(line string) bool { return strings.Contains(got, line) }))
	}
}

func TestTheReadmesDockerRunSolvesATaskInASpace(t *testing.T) {
	t.Parallel()
	buildImage(t)
	const program = `import os, socket
status = dict(line.split(":\t", 1) for line in open("/proc/self/status"))
print(socket.gethostname(), os.getuid(), int(status["CapEff"], 16), int(status["Seccomp_filters"]),
      [name for _, name in socket.if_nameindex()], os.path.exists("/var/lib/agent-spaces"), "GROQ_API_KEY" in os.environ)`
	provider := llmtest.New(t, llmtest.OpenAI, llmtest.JSON(map[string]string{"code": program}))
	sh := atEngine(t)
	sh.env = append(sh.env, "GROQ_API_KEY="+llmtest.Key, "GROQ_BASE_URL="+provider.Endpoint().BaseURL)
	// The test engine has no bridge, and the provider is on this machine's loopback.
	command := strings.Replace(readmeCommand(t, "docker run", serverImage), "docker run",
		"docker run --network host -e GROQ_BASE_URL", 1)

	if got, want := sh.run("sh", "-c", command), "space 1000 0 4 ['lo'] False False"; got != want {
		t.Errorf("the program saw %q, want %q", got, want)
	}
}

func TestWithoutAnOptionOfTheReadmesTheErrorNamesIt(t *testing.T) {
	t.Parallel()
	buildImage(t)
	command, _, _ := strings.Cut(readmeCommand(t, "docker run", serverImage), " solve ")
	command = strings.Replace(command, "-e GROQ_API_KEY", "--network none", 1) + " exec -- true"
	// Whether the option for AppArmor is needed depends on the machine.
	options := regexp.MustCompile(`--security-opt (seccomp|systempaths)=\S+`).FindAllString(command, -1)
	if len(options) != 2 {
		t.Fatalf("want two such options in %s", command)
	}
	for _, option := range options {
		_, err := atEngine(t).try("sh", "-c", strings.Replace(command, option, "", 1))
		if err == nil || !strings.Contains(err.Error(), option) {
			t.Errorf("without %s: %v", option, err)
		}
	}
}

func TestTheContainersFilterAllowsAllThatASpacesDoes(t *testing.T) {
	var profile struct{ Syscalls []struct{ Names []string } }
	must(t, json.Unmarshal([]byte(read(t, "seccomp.json")), &profile))
	var allowed []string
	for _, rule := range profile.Syscalls {
		allowed = append(allowed, rule.Names...)
	}
	list := regexp.MustCompile(`#.*`).ReplaceAllString(read(t, "../internal/sandbox/native/seccomp/allowed.txt"), "")
	for name := range strings.FieldsSeq(list) {
		if !slices.Contains(allowed, name) {
			t.Errorf("seccomp.json lacks %s", name)
		}
	}
}
