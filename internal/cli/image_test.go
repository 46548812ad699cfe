package cli_test

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func (u *user) rootFilesystem() string {
	path := os.Getenv("SPACES_TEST_ROOTFS")
	if path == "" {
		u.Skip("needs a root filesystem archive in SPACES_TEST_ROOTFS, which scripts/test provides")
	}
	return path
}

// withEngine returns the same user with a Docker engine, and the name of a new image in it.
func (u *user) withEngine() (*user, string) {
	host := os.Getenv("SPACES_TEST_DOCKER_HOST")
	if host == "" {
		u.Skip("needs a Docker engine in SPACES_TEST_DOCKER_HOST, which scripts/test provides")
	}
	u, image := u.with("DOCKER_HOST="+host), "spaces-test-cli:"+strings.ToLower(rand.Text())
	u.run("image", "import", "--backend", "docker", u.rootFilesystem(), image).exits(0, "reading").prints(image + "\n")
	u.Cleanup(func() { u.run("image", "rm", "--backend", "docker", image).exits(0) })
	return u, image
}

func (u *user) wantListed(name string, want bool, flags ...string) {
	u.Helper()
	images := decodeLines[[]protocol.Image](u.run(append([]string{"image", "ls", "--json"}, flags...)...).exits(0))[0]
	if slices.ContainsFunc(images, func(image protocol.Image) bool { return image.Name == name }) != want {
		u.Errorf("want %s listed: %t; got %v", name, want, images)
	}
}

func TestAnImageGoesFromDockerToANativeSpace(t *testing.T) {
	u, image := newUser(t).withEngine()
	u.wantListed(image, true, "--backend", "docker")
	u.wantListed(image, false)
	u.run("image", "import", "docker:spaces-test-absent").exits(2, "Docker has no image")
	u.run("image", "import", "docker:"+image).exits(0).prints(image + "\n")
	u.run("exec", "--image", image, "--", "test", "-s", "/var/lib/dpkg/status").exits(0)
	u.run("image", "rm", image, "absent").exits(2, `"absent"`).prints(image + "\n")
	u.wantListed(image, false)
	u.wantNoOwners()
}

func TestImportSaysWhatIsWrongWithItsInput(t *testing.T) {
	u := newUser(t)
	u.run("image", "import", "absent.tar", "x").exits(2, "absent.tar")
	u.run("image", "import", "some.tar").exits(2, "needs a name")
	u.run("image", "import", ".", "x").exits(2, "is a directory")
	u.feed(strings.Repeat("text", 500), "image", "import", "-", "x").exits(2, "archive")
	u.run("image", "build").exits(1, "cannot reach Docker")
	u.run("doctor", "--image", "agent-spaces/standard").exits(2, "spaces image build")
	u.wantListed("x", false)
}

func TestSnapshotsAreListedAndRemovedWithOrWithoutTheServer(t *testing.T) {
	u := newUser(t)
	s := u.serve()
	id := u.run("create").line()
	for _, name := range []string{"first", "second"} {
		_, err := s.client().SnapshotSpace(t.Context(), id, name)
		u.must(err)
		u.wantListed(name, true)
		u.wantListed(name, true, "--remote")
	}
	u.run("image", "rm", "first").exits(1, "--remote")
	u.run("image", "rm", "--remote", "first").exits(0)
	u.wantListed("first", false)
	s.end(syscall.SIGTERM)
	u.run("image", "rm", "second").exits(0)
	u.wantListed("second", false)
}
