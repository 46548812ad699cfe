package oci

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agent-spaces/spaces/internal/linux/elfheader"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/protocol"
)

// Import reads a `docker save`, OCI layout or root filesystem archive, compressed or not.
func (s *Store) Import(ctx context.Context, archive io.Reader, name string, progress Progress) (Image, error) {
	return s.run(ctx, name, progress, "make or copy the archive again", func(j *job) (Image, error) {
		if strings.Contains(j.name, "@") {
			return Image{}, protocol.Errorf(protocol.CodeValidation,
				"an imported image cannot be named by a digest, as %q is; give it a name like app:v1", name)
		}
		// Only its last entries may tell what kind an archive is, so any kind is first unpacked as a layer.
		unpacked, err := j.unpack(ctx, io.TeeReader(archive, &counter{job: j, step: "reading", total: sizeOf(archive)}))
		if errors.Is(err, tar.ErrHeader) {
			return Image{}, notAnArchive(j.name)
		}
		if err != nil {
			return Image{}, err
		}
		tree, err := layer.Stack(unpacked.Layer)
		switch {
		case err != nil:
			return Image{}, err
		case tree.Empty():
			return Image{}, notAnArchive(j.name)
		case !unpacked.Ended:
			return Image{}, io.ErrUnexpectedEOF
		}
		files := archiveFiles{tree}
		if saved := files.savedImages(); len(saved) > 0 {
			return j.importSaved(ctx, files, saved)
		}
		if _, ok := tree.File("oci-layout"); ok {
			return j.importLayout(ctx, files)
		}
		if architecture := files.architecture(); architecture != "" && architecture != runtime.GOARCH {
			return Image{}, wrongPlatform(j.name, "linux/"+architecture)
		}
		if err := j.publish(unpacked); err != nil {
			return Image{}, err
		}
		return j.finish(ctx, record{
			Image{ID: digestOf([]byte(unpacked.DiffID)), Env: map[string]string{}}, []string{unpacked.DiffID},
		})
	})
}

func notAnArchive(name string) error {
	return protocol.Errorf(protocol.CodeValidation,
		"the file for image %q is empty, damaged or not a tar archive; "+
			"give the output of docker save, or an archive of a root filesystem", name)
}

func sizeOf(archive io.Reader) int64 {
	if file, ok := archive.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

// A savedImage is an entry in the manifest.json of `docker save`.
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (j *job) importSaved(ctx context.Context, files archiveFiles, saved []savedImage) (Image, error) {
	if len(saved) > 1 {
		saved = slices.DeleteFunc(saved, func(image savedImage) bool {
			return !slices.Contains(image.RepoTags, j.name)
		})
		if len(saved) != 1 {
			return Image{}, severalImages(j.name)
		}
	}
	config, err := files.document(saved[0].Config)
	if err != nil {
		return Image{}, err
	}
	// The configuration lists the layers' digests, and its file is named for its digest.
	claimed := digestPrefix + strings.TrimPrefix(strings.TrimSuffix(path.Base(saved[0].Config), ".json"), digestPrefix)
	if isDigest(claimed) && claimed != digestOf(config) {
		return Image{}, errors.New("its configuration does not match its digest")
	}
	blobs := make([]blob, len(saved[0].Layers))
	for i, name := range saved[0].Layers {
		blobs[i] = blob{files.size(name), func(context.Context) (io.ReadCloser, error) { return files.open(name) }}
	}
	return j.install(ctx, "unpacking", config, blobs)
}

func (j *job) importLayout(ctx context.Context, files archiveFiles) (Image, error) {
	open := opener(func(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
		return files.open(path.Join("blobs", digest.Algorithm, digest.Hex))
	})
	index, err := files.document("index.json")
	if err != nil {
		return Image{}, err
	}
	found, err := j.manifestForThisMachine(index,
		func(child v1.Descriptor) ([]byte, error) { return open.document(ctx, child) })
	if err != nil {
		return Image{}, err
	}
	return j.installManifest(ctx, "unpacking", found, open)
}

// archiveFiles reads the members of an unpacked archive.
type archiveFiles struct{ tree *layer.Tree }

func (a archiveFiles) open(name string) (io.ReadCloser, error) {
	content, ok := a.tree.File(name)
	if !ok {
		return nil, fmt.Errorf("the archive lacks %.200q", name)
	}
	return os.Open(content)
}

func (a archiveFiles) size(name string) int64 {
	content, _ := a.tree.File(name)
	if info, err := os.Stat(content); err == nil {
		return info.Size()
	}
	return 0
}

func (a archiveFiles) document(name string) ([]byte, error) {
	content, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return readDocument(content)
}

// savedImages returns nothing for a root filesystem, even one with a manifest.json of its own.
func (a archiveFiles) savedImages() (saved []savedImage) {
	text, err := a.document("manifest.json")
	if err != nil || json.Unmarshal(text, &saved) != nil || len(saved) == 0 || saved[0].Config == "" {
		return nil
	}
	return saved
}

// architecture tells a root filesystem's by its usual programs, or returns "".
func (a archiveFiles) architecture() string {
	for _, program := range []string{"bin/sh", "usr/bin/env", "bin/busybox"} {
		file, err := a.open(program)
		if err != nil {
			continue
		}
		architecture := elfheader.Architecture(file)
		_ = file.Close() // it was only read
		if architecture == elfheader.Unknown {
			return ""
		}
		if architecture != "" {
			return architecture
		}
	}
	return ""
}
