package oci

import (
	"bytes"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/protocol"
)

func compress(t *testing.T, program string, archive []byte) []byte {
	if _, err := exec.LookPath(program); err != nil {
		t.Skipf("needs %s on PATH", program)
	}
	run := exec.Command(program)
	run.Stdin = bytes.NewReader(archive)
	compressed, err := run.Output()
	must(t, err)
	return compressed
}

func save(t *testing.T, images map[string]v1.Image) []byte {
	tagged := map[name.Reference]v1.Image{}
	for tag, image := range images {
		parsed, err := name.ParseReference(tag)
		must(t, err)
		tagged[parsed] = image
	}
	var archive bytes.Buffer
	must(t, tarball.MultiRefWrite(tagged, &archive))
	return archive.Bytes()
}

func TestImportTakesARootFilesystemOnlyWhole(t *testing.T) {
	for _, program := range []string{"cat", "gzip", "zstd", "bzip2", "xz"} {
		t.Run(program, func(t *testing.T) {
			s, archive := newStore(t), compress(t, program, layertest.Tar(t, "a=1", "manifest.json=[1]"))
			for _, length := range []int{
				0, 1, len(archive) / 3, len(archive) / 2, len(archive) * 2 / 3, len(archive) - 1,
			} {
				_, err := s.Import(t.Context(), bytes.NewReader(archive[:length]), "app", nil)
				wantError(t, err, protocol.CodeValidation, "archive")
				wantStored(t, s, 0, 0, 0)
			}
			importArchive(t, s, "app", archive)
			wantFiles(t, use(t, s, "app"), "a=1", "manifest.json=[1]")
		})
	}
}

func TestImportTakesSavedImages(t *testing.T) {
	s, image := newStore(t), newImage(t, runtime.GOARCH, "a=1, b=1", ".wh.a, b=2")
	id, err := image.ConfigName()
	must(t, err)
	archive := save(t, map[string]v1.Image{"app:1": image, "app:2": newImage(t, runtime.GOARCH, "c=3")})
	got := importArchive(t, s, "app:1", compress(t, "gzip", archive))
	if got.ID != id.String() || got.Env["PATH"] != "/opt/bin" {
		t.Errorf("imported %+v, want the id %s and its environment", got, id)
	}
	wantFiles(t, use(t, s, "app:1"), "b=2")
	_, err = s.Import(t.Context(), bytes.NewReader(archive), "app:3", nil)
	wantError(t, err, protocol.CodeValidation, "several images")

	dir := t.TempDir()
	_, err = layout.Write(dir, newIndex(t, foreign, runtime.GOARCH))
	must(t, err)
	archive, err = exec.Command("tar", "-c", "-C", dir, ".").Output()
	must(t, err)
	importArchive(t, s, "oci", archive)
	wantFiles(t, use(t, s, "oci"), "arch="+runtime.GOARCH)
}

func TestFailedImportSaysWhatToDoAndLeavesNothing(t *testing.T) {
	s, saved := newStore(t), save(t, map[string]v1.Image{"app": newImage(t, runtime.GOARCH, "a=1")})
	fails := func(archive []byte, code protocol.Code, text string) {
		t.Helper()
		_, err := s.Import(t.Context(), bytes.NewReader(archive), "app", nil)
		wantError(t, err, code, text)
		wantStored(t, s, 0, 0, 0)
	}
	withDiffID := func(diffID string) []byte {
		return layertest.Tar(t, `manifest.json=[{"Config":"c","Layers":["l"]}]`,
			`c={"rootfs":{"diff_ids":["`+diffID+`"]}}`, "l="+string(layertest.Tar(t, "a=1")))
	}
	fails([]byte(strings.Repeat("text ", 500)), protocol.CodeValidation, "not a tar archive")
	fails(saved[:len(saved)-1024], protocol.CodeValidation, "cut off")
	fails(bytes.Replace(saved, []byte("/opt/bin"), []byte("/tmp/bin"), 1),
		protocol.CodeValidation, "does not match its digest")
	fails(withDiffID(digestOf(nil)), protocol.CodeValidation, "has the digest")
	fails(withDiffID("../"+imagesDir), protocol.CodeValidation, "not a SHA-256 digest")
	fails(layertest.Tar(t, `manifest.json=[{"Config":"c"}]`), protocol.CodeValidation, `lacks "c"`)
	fails(layertest.Tar(t, "bin -> usr/bin", "usr/bin/sh=\x7fELF\x02\x02"+strings.Repeat("\x00", 13)+"\x16"),
		protocol.CodeNotSupported, "is for linux/"+foreign)
	dir, err := os.Open(t.TempDir())
	must(t, err)
	defer dir.Close()
	_, err = s.Import(t.Context(), dir, "app", nil)
	wantError(t, err, protocol.CodeValidation, "pack it first")
	s.reserve = math.MaxInt64 / 2
	fails(saved, protocol.CodeTooLarge, "free some room")
}

func TestRealRootFilesystemMatchesWhatTarFindsInIt(t *testing.T) {
	path := os.Getenv("SPACES_TEST_ROOTFS")
	if path == "" || os.Getuid() != 0 {
		t.Skip("needs root, and a root filesystem archive in SPACES_TEST_ROOTFS")
	}
	archive, err := os.Open(path)
	must(t, err)
	defer archive.Close()
	s := newStore(t)
	s.owner = Owner{Base: 0, Count: 65536}
	_, err = s.Import(t.Context(), archive, "base", nil)
	must(t, err)
	root := use(t, s, "base").Root
	output, err := exec.Command("tar", "--compare", "--numeric-owner",
		"--exclude=./dev/*", "-f", path, "-C", root).CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%.2000s", err, output)
	}
}
