package native_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const rootfsVariable = "SPACES_TEST_ROOTFS"

func importImage(t testing.TB, backend sandbox.Backend, name string, archive io.Reader) string {
	t.Helper()
	imported, err := backend.Images().Import(t.Context(), archive, name, func(string, int64, int64) {})
	if err != nil {
		t.Fatal(err)
	}
	return imported.ID
}

func importDebian(t testing.TB, backend sandbox.Backend) string {
	t.Helper()
	archive, err := os.Open(os.Getenv(rootfsVariable))
	if err != nil {
		t.Skipf("needs a Debian root filesystem archive in %s: %v", rootfsVariable, err)
	}
	defer archive.Close()
	return importImage(t, backend, "debian", archive)
}

type onDebian struct{ sandbox.Backend }

func (b onDebian) Traits() sandbox.Traits {
	traits := b.Backend.Traits()
	traits.DefaultImage, traits.Toolchains = "debian", map[string]string{"python3": "/usr/bin/python3"}
	return traits
}

func TestAnOCIImagePassesConformance(t *testing.T) {
	sandboxtest.Run(t, func(t testing.TB, dir datadir.Dir, owner *datadir.Owner) sandbox.Backend {
		backend := nativetest.Open(t, dir, owner)
		importDebian(t, backend)
		return onDebian{backend}
	})
}

func startFrom(t *testing.T, backend sandbox.Backend, id string, spec sandbox.Spec) sandbox.Sandbox {
	t.Helper()
	if spec.Limits == (protocol.Limits{}) {
		spec.Limits = protocol.DefaultLimits()
	}
	box, err := backend.Start(t.Context(), id, spec)
	must(t, err)
	t.Cleanup(func() { must(t, box.Stop(context.Background())) })
	return box
}

// inside ends a script unless it runs in a space.
const inside = "grep -qa spaces-guest /proc/1/cmdline && [ $(cat /proc/sys/kernel/hostname) = space ] || exit 99\n"

func expect(t *testing.T, box sandbox.Sandbox, script, want string) {
	t.Helper()
	if got := output(t, box, inside+script+"\necho .") + "\n"; got != strings.TrimSpace(want+"\n.")+"\n" {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

func refused(t *testing.T, err error, code protocol.Code, phrase string) {
	t.Helper()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != code || !strings.Contains(refusal.Message, phrase) {
		t.Errorf("got %v, want %s with %q", err, code, phrase)
	}
}

// loneImage holds one static program, /program, and entries that are links if they start with "->".
func loneImage(t *testing.T, backend sandbox.Backend, name string, entries map[string]string) string {
	t.Helper()
	program, err := os.ReadFile(nativetest.GuestPath(t))
	must(t, err)
	entries["program"] = string(program)
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for path, content := range entries {
		header := &tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}
		if target, ok := strings.CutPrefix(content, "->"); ok {
			header, content = &tar.Header{Name: path, Typeflag: tar.TypeSymlink, Linkname: target}, ""
		}
		must(t, writer.WriteHeader(header))
		_, err := io.WriteString(writer, content)
		must(t, err)
	}
	must(t, writer.Close())
	return importImage(t, backend, name, &archive)
}

func TestLayersOfALoneProgramRunWhateverTheirLinksSay(t *testing.T) {
	backend, bait, shared := nativetest.Backend(t), t.TempDir(), t.TempDir()
	must(t, os.Chmod(bait, 0o777))
	entries := map[string]string{}
	for _, name := range []string{"etc", "proc", "dev", "sys", "home", "tmp", "var", "workspace", "data", "lib"} {
		entries[name] = "->" + bait
	}
	spec := sandbox.Spec{
		Image: loneImage(t, backend, "links", entries), Limits: protocol.DefaultLimits(),
		Mounts: sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/data", ReadOnly: true}}),
	}
	for _, spec.Root = range []bool{false, backend.Traits().RootUser} {
		box := startFrom(t, backend, "links", spec)
		var printed strings.Builder
		_, err := box.Guest().Exec(t.Context(), guestclient.Command{
			Argv: []string{"/program", "help"}, Stdout: &printed, Stderr: &printed,
		})
		must(t, err)
		if !strings.Contains(printed.String(), "runs inside a space") {
			t.Errorf("the program printed %q", &printed)
		}
		for _, dir := range wire.WritableDirs {
			must(t, box.Guest().Mkdir(t.Context(), dir+"/made", 0))
		}
		must(t, box.Stop(t.Context()))
	}
	spec.Mounts = sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/lib/x", ReadOnly: true}})
	_, err := backend.Start(t.Context(), "through", spec)
	refused(t, err, protocol.CodeValidation, "/lib is a link")
	if made, _ := filepath.Glob(bait + "/*"); len(made) > 0 {
		t.Errorf("the host now has %q", made)
	}
}

func TestLayersShowWhatTheImageHasInTheWritableDirectories(t *testing.T) {
	backend := nativetest.Backend(t)
	id := loneImage(t, backend, "seeded", map[string]string{"workspace/stays": "1", "workspace/goes": "2"})
	box := startFrom(t, backend, "seeded", sandbox.Spec{Image: id})
	must(t, box.Guest().Remove(t.Context(), "/workspace/goes", false))
	must(t, box.Keep(t.Context()))
	refused(t, backend.Images().Remove(t.Context(), "seeded"), protocol.CodeConflict, "seeded")

	saved := snapshot(t, box)
	fork := startFrom(t, backend, "fork", sandbox.Spec{Image: saved})
	_, stays := fork.Guest().Stat(t.Context(), "/workspace/stays")
	if _, goes := fork.Guest().Stat(t.Context(), "/workspace/goes"); stays != nil || goes == nil {
		t.Errorf("the file that stays: %v; the one that goes: %v", stays, goes)
	}
	must(t, errors.Join(box.Stop(t.Context()), backend.Remove(t.Context(), "seeded"),
		backend.Images().RemoveSnapshot(t.Context(), saved)))
	refused(t, backend.Images().Remove(t.Context(), "seeded"), protocol.CodeConflict, "seeded")
	must(t, fork.Stop(t.Context()))
	must(t, backend.Images().Remove(t.Context(), "seeded"))
}
