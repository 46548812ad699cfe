package client_test

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

// The other SDKs are held to the same case.
func TestAContextLeavesOutWhatIsIgnored(t *testing.T) {
	var files struct {
		Dockerignore  string
		Kept, Ignored []string
	}
	text, err := os.ReadFile("../sdk/testdata/dockerignore.json")
	expecttest.Must(t, errors.Join(err, json.Unmarshal(text, &files)))
	dir, want := t.TempDir(), slices.Concat(files.Kept, []string{".dockerignore", "Dockerfile"})
	if runtime.GOOS == "linux" { // where a name need not be UTF-8
		want = append(want, "caf\xe9/\xff")
	}
	for _, name := range slices.Concat(want, files.Ignored) {
		path := filepath.Join(dir, name)
		expecttest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		expecttest.Must(t, os.WriteFile(path, []byte(files.Dockerignore), 0o644))
	}
	packed, err := client.PackContext(dir, "Dockerfile")
	expecttest.Must(t, err)
	defer packed.Close()
	var got []string
	for archive := tar.NewReader(packed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		expecttest.Must(t, err)
		if header.Typeflag == tar.TypeReg {
			got = append(got, header.Name)
		}
	}
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
