package dockertest

import (
	"archive/tar"
	"bytes"
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

//go:embed shim/statx.c
var statxShim string

// Derive makes the named image of another, with more files and these Dockerfile instructions.
func Derive(t testing.TB, base, name string, files map[string][]byte, instructions ...string) {
	t.Helper()
	ctx, api := context.Background(), Client(t)
	made, err := api.ContainerCreate(ctx, client.ContainerCreateOptions{
		Config: &container.Config{Image: base, Cmd: []string{"unused"}},
	})
	must(t, err)
	defer func() {
		_, err := api.ContainerRemove(ctx, made.ID, client.ContainerRemoveOptions{})
		must(t, err)
	}()
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for path, content := range files {
		must(t, archive.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}))
		_, err := archive.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	_, err = api.CopyToContainer(ctx, made.ID, client.CopyToContainerOptions{DestinationPath: "/", Content: &packed})
	must(t, err)
	_, err = api.ContainerCommit(ctx, made.ID, client.ContainerCommitOptions{Reference: name, Changes: instructions})
	must(t, err)
}

// forOldGVisor returns an image in which ls and stat work under Debian 12's
// gVisor. There they fail in any container, for a flag that it does not know.
func forOldGVisor(t testing.TB, backend sandbox.Backend, base string) string {
	t.Helper()
	name := base + "-gvisor"
	if _, err := backend.Images().Resolve(context.Background(), name); err == nil {
		return name
	}
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip("needs a C compiler, to adapt the test image to an old gVisor")
	}
	library := filepath.Join(t.TempDir(), "statx.so")
	compile := exec.Command("cc", "-shared", "-fPIC", "-nostdlib", "-o", library, "-x", "c", "-")
	compile.Stdin = strings.NewReader(statxShim)
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	content, err := os.ReadFile(library)
	must(t, err)
	Derive(t, base, name, map[string][]byte{
		"usr/lib/statx.so": content, "etc/ld.so.preload": []byte("/usr/lib/statx.so\n"),
	})
	return name
}
