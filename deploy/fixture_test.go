// Package deploy_test builds and runs what this directory holds, as its users would.
package deploy_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

// waitTimeout is how long a test waits for what should happen at once.
const waitTimeout = 2 * time.Minute

// The names of the images that the tests share, which TestMain removes.
var (
	repository  = "spaces-test-deploy-" + strings.ToLower(rand.Text()[:8])
	goImage     = repository + ":go"
	buildStage  = repository + ":build"
	serverImage = repository + ":server"
)

var image struct {
	sync.Mutex
	begun, built bool
}

func TestMain(m *testing.M) {
	m.Run()
	if image.begun {
		// One may be missing after a failure.
		_ = exec.Command("docker", "--host", os.Getenv(dockertest.HostVariable),
			"rmi", serverImage, buildStage, goImage).Run()
	}
}

var must = expecttest.Must

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("needs %s on PATH", program)
	}
}

var eventually = expecttest.Polling(100*time.Millisecond, waitTimeout)

// A terminal runs programs in one directory, with some variables set.
type terminal struct {
	*testing.T
	dir string
	env []string
}

// atEngine is at the top of the repository, and its docker is the test engine's.
func atEngine(t *testing.T) terminal {
	t.Helper()
	need(t, "docker")
	return terminal{t, "..", []string{"DOCKER_HOST=" + dockertest.Host(t), "DOCKER_CONTEXT=", "DOCKER_BUILDKIT=0"}}
}

// try returns stdout, and an error that holds stderr.
func (t terminal) try(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*waitTimeout) // clean-ups run too
	defer cancel()
	var stderr strings.Builder
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Dir = t.dir
	command.Env = append(os.Environ(), t.env...)
	command.Stderr = &stderr
	command.WaitDelay = time.Second
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s%s", args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), err
}

func (t terminal) run(args ...string) string {
	t.Helper()
	stdout, err := t.try(args...)
	must(t.T, err)
	return stdout
}

// readmeCommand returns the README's command that starts so, on one line, with image in place of the server's.
func readmeCommand(t *testing.T, start, image string) string {
	t.Helper()
	readme := strings.ReplaceAll(read(t, "../README.md"), "\\\n", "")
	command := regexp.MustCompile(`(?m)^` + start + ` .* agent-spaces .*$`).FindString(readme)
	if command == "" {
		t.Fatalf("the README has no %q of agent-spaces", start)
	}
	return strings.Replace(strings.Join(strings.Fields(command), " "), " agent-spaces ", " "+image+" ", 1)
}

// buildImage makes serverImage by the README's command, once. No registry is at
// hand, so both base images are stand-ins made of the test root filesystem.
func buildImage(t *testing.T) {
	t.Helper()
	sh := atEngine(t)
	image.Lock()
	defer image.Unlock()
	if image.built {
		return
	}
	base := dockertest.Image(t, dockertest.Backend(t))
	if image.begun {
		t.Fatal("the image failed to build in another test")
	}
	image.begun = true

	programs := t.TempDir()
	sh.run("env", "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w",
		"-o", programs, "./cmd/spaces", "./cmd/spaces-guest")
	dockertest.Derive(t, base, goImage, map[string][]byte{
		"usr/local/bin/go":      []byte(read(t, "testdata/go")),
		"prebuilt/spaces":       []byte(read(t, filepath.Join(programs, "spaces"))),
		"prebuilt/spaces-guest": []byte(read(t, filepath.Join(programs, "spaces-guest"))),
	})
	log := sh.run("sh", "-c", readmeCommand(t, "docker build", serverImage)+
		" --network none --force-rm --build-arg GO_IMAGE="+goImage+" --build-arg BASE="+base)
	stage := regexp.MustCompile(`---> (\w+)\nStep \d+/\d+ : FROM \$\{BASE\}`).FindStringSubmatch(log)
	if stage == nil {
		t.Fatalf("the build's log names no first stage:\n%s", log)
	}
	sh.run("docker", "tag", stage[1], buildStage)
	image.built = true
}
