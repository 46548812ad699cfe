package native_test

import (
	"archive/tar"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/wire"
)

func openRootfs(t *testing.T) *os.File {
	t.Helper()
	archive, err := os.Open(os.Getenv(rootfsVariable))
	if err != nil {
		t.Skipf("needs a Debian root filesystem archive in %s: %v", rootfsVariable, err)
	}
	t.Cleanup(func() { must(t, archive.Close()) })
	return archive
}

// debianWith imports Debian with these files added. A later entry replaces an earlier one.
func debianWith(t *testing.T, backend sandbox.Backend, files map[string]string) string {
	t.Helper()
	debian := tar.NewReader(openRootfs(t))
	archive, pipe := io.Pipe()
	defer archive.Close()
	go func() {
		writer := tar.NewWriter(pipe)
		header, err := debian.Next()
		for ; err == nil; header, err = debian.Next() {
			_ = writer.WriteHeader(header) // Close reports it
			_, _ = io.Copy(writer, debian)
		}
		for name, content := range files {
			_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
			_, _ = io.WriteString(writer, content)
		}
		if errors.Is(err, io.EOF) {
			err = writer.Close()
		}
		pipe.CloseWithError(err)
	}()
	return importImage(t, backend, "changed", archive)
}

// openDir returns a directory that every user can read, as a test's own is not.
func openDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "spaces-open-")
	must(t, err, os.Chmod(dir, 0o755))
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func TestAHostileImagesParentReachesNeitherTheHostNorAnotherTenant(t *testing.T) {
	backend, hostFile := nativetest.Backend(t), path.Join(openDir(t), "secret")
	write(t, hostFile, "the host's")
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	hostProcess := exec.Command("sleep", "600")
	hostProcess.Args[0] = "host-" + rand.Text()
	must(t, hostProcess.Start())
	defer func() { _ = errors.Join(hostProcess.Process.Kill(), hostProcess.Wait()) }()

	targets, err := json.Marshal(map[string][]string{
		"template":  {"spaces-guest", wire.TemplateArg},
		"files":     {hostFile, "/workspace/victim", "/workspace/own"},
		"processes": {hostProcess.Args[0], "victim-server", "own-server"},
		"ports":     {fmt.Sprint(listener.Addr().(*net.TCPAddr).Port), "8001", "8002"},
	})
	must(t, err)
	image := debianWith(t, backend, map[string]string{
		"targets.json": string(targets), "usr/lib/python3.11/sitecustomize.py": program(t, "hostile_sitecustomize.py"),
	})
	furnish := func(tenant string, port int) sandbox.Sandbox {
		box := startFrom(t, backend, tenant, sandbox.Spec{Image: image, Tenant: tenant})
		expect(t, box, fmt.Sprintf(`echo secret > %s
			python3 -c 'import os, socket, time; s = socket.create_server(("127.0.0.1", %d), backlog=4096); os.fork() or time.sleep(600)' %[1]s-server`,
			tenant, port), "")
		return box
	}
	victim, own := furnish("victim", 8001), furnish("own", 8002)

	// It does reach its own tenant's space. Otherwise finding nothing of the others would prove nothing.
	const want = "attacked as a child\nattacked as a parent\nfile /workspace/own\nport 8002\nprocess own-server\n"
	got := runWarm(t, own, python(`s = __import__("sitecustomize"); print(*sorted(s.reached), sep="\n")`))
	if got != (result{stdout: want}) {
		t.Errorf("it reached\n%s%s\nwant\n%s", got.stdout, got.stderr, want)
	}
	expect(t, victim, "cat victim; ls /usr/planted 2>/dev/null", "secret")
}

func TestAnOrdinaryUsersHostileParentReachesNoMore(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to change user")
	}
	// The archive may lie in a directory that is closed to that user.
	content, err := io.ReadAll(openRootfs(t))
	archive := path.Join(openDir(t), "rootfs.tar")
	must(t, err, os.WriteFile(archive, content, 0o644))
	rerun(t, &syscall.Credential{Uid: 4321, Gid: 4321}, "^TestAHostileImagesParent", rootfsVariable+"="+archive)
}
