package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// debianBase returns the name of an image to build the standard one on.
func debianBase(t *testing.T, i *images) string {
	path := os.Getenv("SPACES_TEST_ROOTFS")
	if path == "" {
		t.Skip("needs a Debian root filesystem in SPACES_TEST_ROOTFS, which make test-all provides")
	}
	root, err := os.Open(path)
	succeed(t, err)
	defer root.Close()
	plain, err := i.Import(t.Context(), root, freshName(t, i, "spaces-test"), noProgress)
	succeed(t, err)

	authorities, err := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	if err != nil {
		return plain.Name
	}
	recipe, err := os.ReadFile("testdata/trusting.Dockerfile")
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	succeed(t, errors.Join(err, addFile(archive, "Dockerfile", recipe),
		addFile(archive, "authorities.crt", authorities), archive.Close()))
	name := freshName(t, i, "spaces-test")
	job, err := i.api.ImageBuild(t.Context(), &files, client.ImageBuildOptions{
		Tags: []string{name}, BuildArgs: map[string]*string{"BASE": &plain.Name}, ForceRemove: true,
	})
	succeed(t, err)
	succeed(t, followJob(job.Body, func(jsonstream.Message) {}))
	return name
}

func TestStandardImageIsBuiltOnceOnFirstUseAndHasItsTools(t *testing.T) {
	i, ctx := openImages(t), t.Context()
	if _, err := i.find(ctx, sandbox.StandardImage); err == nil {
		t.Skip("needs an engine that does not have " + sandbox.StandardImage)
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	i.standard = BuildOptions{Base: importSmall(t, i).Name, Network: "none"}
	_, err := i.Resolve(ctx, sandbox.StandardImage)
	wantRefusal(t, err, protocol.CodeUnavailable, "RUN apt-get")

	i.standard = BuildOptions{Base: debianBase(t, i), Network: "host"}
	t.Cleanup(func() { succeed(t, i.untag(context.Background(), sandbox.StandardImage)) })
	builds := 0
	i.progress = func(_ string, done, total int64) {
		if total > 0 && done == total {
			builds++
		}
	}
	var callers sync.WaitGroup
	ids, errs := make([]string, 3), make([]error, 3)
	for n := range ids {
		callers.Go(func() { ids[n], errs[n] = i.Resolve(ctx, sandbox.StandardImage) })
	}
	callers.Wait()
	succeed(t, errors.Join(errs...))
	if builds != 1 || ids[0] != ids[1] || ids[0] != ids[2] {
		t.Fatalf("%d builds gave %v, want one", builds, ids)
	}

	for _, argv := range [][]string{
		{"python", "-c", "import ipykernel, matplotlib.pyplot, numpy, pandas"},
		{"pip", "install", "--user", "--no-index", "numpy"},
		{"node", "-p", "1"}, {"npm", "--version"}, {"bun", "-p", "1"}, {"git", "--version"}, {"curl", "--version"},
	} {
		id, _ := standOn(t, i, container.Config{Image: ids[0], Cmd: argv, User: "1000", Env: []string{"HOME=/tmp"}})
		_, err := i.api.ContainerStart(ctx, id, client.ContainerStartOptions{})
		succeed(t, err)
		wait := i.api.ContainerWait(ctx, id, client.ContainerWaitOptions{})
		select {
		case result := <-wait.Result:
			if result.StatusCode != 0 {
				t.Errorf("%q exited with %d", argv, result.StatusCode)
			}
		case err := <-wait.Error:
			t.Fatal(err)
		}
	}
}
