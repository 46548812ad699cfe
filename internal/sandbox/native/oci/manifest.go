package oci

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agent-spaces/spaces/protocol"
)

// maxIndexDepth bounds indexes that list indexes.
const maxIndexDepth = 4

// A manifest describes one image or, as an index, lists several.
type manifest struct {
	Manifests []v1.Descriptor
	Config    v1.Descriptor
	Layers    []v1.Descriptor
}

// An opener returns a blob of a registry or an OCI layout.
type opener func(context.Context, v1.Hash) (io.ReadCloser, error)

// manifestForThisMachine follows indexes down to an image. fetch returns a verified manifest.
func (j *job) manifestForThisMachine(raw []byte, fetch func(v1.Descriptor) ([]byte, error)) (*manifest, error) {
	for range maxIndexDepth {
		var found manifest
		if err := json.Unmarshal(raw, &found); err != nil {
			return nil, fmt.Errorf("its manifest: %w", err)
		}
		if len(found.Manifests) == 0 {
			if !found.Config.MediaType.IsConfig() {
				return nil, protocol.Errorf(protocol.CodeNotSupported,
					"%q is not a container image in a current format; build it again with a recent Docker", j.name)
			}
			return &found, nil
		}
		child, err := j.choose(found.Manifests)
		if err != nil {
			return nil, err
		}
		if raw, err = fetch(child); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its indexes nest too deeply")
}

// choose prefers the plainest variant for this machine, then an entry that names no platform.
func (j *job) choose(listed []v1.Descriptor) (v1.Descriptor, error) {
	var fitting, unmarked []v1.Descriptor
	var others []string
	for _, entry := range listed {
		p := entry.Platform
		switch {
		case p == nil:
			unmarked = append(unmarked, entry)
		case p.OS == "linux" && p.Architecture == runtime.GOARCH:
			fitting = append(fitting, entry)
		case p.OS != "unknown": // which marks an attestation
			others = append(others, p.String())
		}
	}
	switch {
	case len(fitting) > 0:
		return slices.MinFunc(fitting, func(a, b v1.Descriptor) int {
			return strings.Compare(a.Platform.Variant, b.Platform.Variant)
		}), nil
	case len(unmarked) == 0:
		return v1.Descriptor{}, wrongPlatform(j.name, strings.Join(others, ", "))
	case slices.ContainsFunc(unmarked, func(entry v1.Descriptor) bool { return entry.Digest != unmarked[0].Digest }):
		return v1.Descriptor{}, severalImages(j.name)
	}
	return unmarked[0], nil
}

func (j *job) installManifest(ctx context.Context, step string, found *manifest, open opener) (Image, error) {
	config, err := open.document(ctx, found.Config)
	if err != nil {
		return Image{}, err
	}
	blobs := make([]blob, len(found.Layers))
	for i, described := range found.Layers {
		blobs[i] = blob{
			described.Size, func(ctx context.Context) (io.ReadCloser, error) { return open.verified(ctx, described) },
		}
	}
	return j.install(ctx, step, config, blobs)
}

func (open opener) document(ctx context.Context, described v1.Descriptor) ([]byte, error) {
	content, err := open.verified(ctx, described)
	if err != nil {
		return nil, err
	}
	return readDocument(content)
}

func readDocument(content io.ReadCloser) ([]byte, error) {
	defer content.Close()
	text, err := io.ReadAll(io.LimitReader(content, maxDocument+1))
	if len(text) > maxDocument {
		return nil, fmt.Errorf("a manifest or configuration is over %d MiB", maxDocument>>20)
	}
	return text, err
}

func (open opener) verified(ctx context.Context, described v1.Descriptor) (io.ReadCloser, error) {
	content, err := open(ctx, described.Digest)
	if err != nil {
		return nil, err
	}
	return &verifier{ReadCloser: content, want: described, digest: sha256.New()}, nil
}

// A verifier fails in place of the end of a blob that is not the one described.
type verifier struct {
	io.ReadCloser
	want   v1.Descriptor
	digest hash.Hash
	count  int64
}

func (v *verifier) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.digest.Write(p[:n])
	v.count += int64(n)
	if v.count > v.want.Size ||
		err == io.EOF && fmt.Sprintf("%s%x", digestPrefix, v.digest.Sum(nil)) != v.want.Digest.String() {
		return 0, fmt.Errorf("blob %s does not match its digest and size", v.want.Digest)
	}
	return n, err
}
