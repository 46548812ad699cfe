package cli_test

import (
	"archive/tar"
	"crypto/rand"
	"errors"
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
		u.Skip("needs a root filesystem archive in SPACES_TEST_ROOTFS, which make test-all provides")
	}
	return path
}

// busyboxRoot returns an archive of a root filesystem with no bash and no C library.
func (u *user) busyboxRoot() string {
	program, err := os.ReadFile("/bin/busybox")
	if err != nil {
		u.Skip("needs /bin/busybox, from busybox-static")
	}
	var packed strings.Builder
	archive := tar.NewWriter(&packed)
	u.must(archive.WriteHeader(&tar.Header{Name: "bin/sh", Mode: 0o755, Size: int64(len(program))}))
	_, err = archive.Write(program)
	u.must(errors.Join(err,
		archive.WriteHeader(&tar.Header{Name: "bin/cat", Typeflag: tar.TypeLink, Linkname: "bin/sh"}), archive.Close()))
	return packed.String()
}

// withEngine returns the same user with a Docker engine, and the name of a new image in it.
func (u *user) withEngine() (*user, string) {
	host := os.Getenv("SPACES_TEST_DOCKER_HOST")
	if host == "" {
		u.Skip("needs a Docker engine in SPACES_TEST_DOCKER_HOST, which make test-all provides")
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

func TestAnImageWithOnlyAStaticShellServesUntilNothingStandsOnIt(t *testing.T) {
	u := newUser(t)
	u.feed(u.busyboxRoot(), "image", "import", "-", "tiny").exits(0).prints("tiny\n")
	u.wantListed("tiny", true)
	report := u.run("doctor", "--json", "--image", "tiny").line()
	if !strings.Contains(report, `"image":"tiny"`) || strings.Contains(report, "toolchains") {
		t.Errorf("want the image named, and none of the host's toolchains; got %s", report)
	}
	s := u.serve()
	id := u.run("create", "--image", "tiny").line()
	u.run("image", "rm", "tiny").exits(1, id)
	u.run("snapshot", id, "prepared").exits(0)
	u.run("rm", id).exits(0)
	s.end(syscall.SIGTERM)
	u.run("image", "rm", "tiny").exits(1, `in use by snapshot "prepared";`)
	u.feed(`{"operations": [{"type": "shell", "command": "test $0 = sh"}]}`, "run", "--image", "prepared", "-").exits(0)
	u.run("image", "rm", "prepared", "tiny").exits(0)
}

func TestImportSaysWhatIsWrongWithItsInput(t *testing.T) {
	u := newUser(t)
	u.run("image", "import", "absent.tar", "x").exits(2, "absent.tar")
	u.run("image", "import", "some.tar").exits(2, "needs a name")
	u.run("image", "import", ".", "x").exits(2, "is a directory")
	u.feed(strings.Repeat("text", 500), "image", "import", "-", "x").exits(2, "archive")
	u.run("image", "build", "--network", "host").exits(1, "cannot reach Docker")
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
