package docker

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agent-spaces/spaces/protocol"
)

func TestALayerThatNamesAPlaceOutsideItsRootNeverReachesTheEngine(t *testing.T) {
	for _, header := range []tar.Header{{Name: "/../out"}, {Name: "in", Typeflag: tar.TypeLink, Linkname: "../out"}} {
		var root bytes.Buffer
		entries := tar.NewWriter(&root)
		succeed(t, errors.Join(entries.WriteHeader(&header), entries.Close()))
		top, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
			return io.NopCloser(bytes.NewReader(root.Bytes())), nil
		})
		succeed(t, err)
		image, err := mutate.AppendLayers(imageFor(t, runtime.GOARCH), top)
		succeed(t, err)
		for _, archive := range [][]byte{root.Bytes(), savedAs(t, "climbing:1", image)} {
			_, err := spoolArchive(t.Context(), bytes.NewReader(archive), noProgress)
			wantRefusal(t, err, protocol.CodeValidation, "outside")
		}
	}
}
