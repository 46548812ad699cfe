package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// composeProject returns the command of a project that is a copy of compose.yaml with its own .env.
func composeProject(t *testing.T, dotEnv string) (sh terminal, compose func(...string) []string) {
	t.Helper()
	sh = atEngine(t)
	program := []string{"docker", "compose"}
	if _, err := sh.try("docker", "compose", "version"); err != nil {
		need(t, "docker-compose")
		program = []string{"docker-compose"}
	}
	sh.dir = t.TempDir()
	for name, content := range map[string]string{
		"compose.yaml": read(t, "compose.yaml"), "seccomp.json": read(t, "seccomp.json"), ".env": dotEnv,
		// The test engine has no bridge, so the test's requests start inside the container.
		"compose.override.yaml": "services: {spaces: {image: '" + serverImage +
			"', network_mode: none, healthcheck: {interval: 1s}}}",
	} {
		must(t, os.WriteFile(filepath.Join(sh.dir, name), []byte(content), 0o600))
	}
	sh.env = append(sh.env, "COMPOSE_PROJECT_NAME="+repository, "COMPOSE_FILE=compose.yaml:compose.override.yaml")
	return sh, func(args ...string) []string { return slices.Concat(program, args) }
}

func TestComposeServesRunsUnderHardLimitsAndKeepsTheirFiles(t *testing.T) {
	t.Parallel()
	sh, compose := composeProject(t, "AGENT_SPACES_API_KEY=ask_only-for-this-test\nAGENT_SPACES_POOL_SIZE=1\n")
	buildImage(t)
	defer sh.run(compose("down", "--volumes")...)
	var container string
	inspect := func(format string) string { return sh.run("docker", "inspect", "--format", format, container) }
	spaces := func(args ...string) []string {
		return append([]string{"docker", "exec", "--user", "spaces", container, "spaces"}, args...)
	}
	awaitHealth := func() {
		eventually(t, "the container is healthy", func() bool {
			if inspect("{{.RestartCount}}") != "0" {
				t.Fatalf("the server failed:\n%s", sh.run(compose("logs")...))
			}
			return inspect("{{.State.Health.Status}}") == "healthy"
		})
	}
	sh.run(compose("up", "--detach", "--no-build")...)
	container = sh.run("docker", "ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+repository)
	awaitHealth()

	if got := inspect("{{.HostConfig.PortBindings}}"); got != "map[3000/tcp:[{127.0.0.1 3000}]]" {
		t.Errorf("the container publishes %s", got)
	}
	rights := sh.run("docker", "exec", container, "grep", "-E", "^(Uid|CapPrm|CapBnd|NoNewPrivs):", "/proc/1/status")
	got := strings.Join(strings.Fields(rights), " ")
	if got != "Uid: 10001 10001 10001 10001 CapPrm: 0000000000000000 CapBnd: 0000000000000000 NoNewPrivs: 1" {
		t.Errorf("the server runs with %s", got)
	}

	space := sh.run(spaces("create", "--memory", "64m")...)
	sh.run(spaces("exec", "--space", space, "--", "sh", "-c", "echo kept >note")...)
	const glutton = `import socket; assert socket.gethostname() == "space"; b"x" * (128 << 20)`
	if _, err := sh.try(spaces("exec", "--space", space, "--", "python3", "-c", glutton)...); err == nil ||
		!strings.Contains(err.Error(), "exit status 137") {
		t.Errorf("twice the memory limit should get the program killed: %v", err)
	}

	sh.run(compose("up", "--detach", "--no-build", "--force-recreate")...)
	container = sh.run("docker", "ps", "--all", "--quiet", "--filter", "label=com.docker.compose.project="+repository)
	awaitHealth()
	sh.run("docker", "restart", container)
	awaitHealth()
	if got := sh.run(spaces("exec", "--space", space, "--", "cat", "note")...); got != "kept" {
		t.Errorf("after a new container and a restart the file holds %q", got)
	}
}
