package docker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// providedDir, in the data directory, has a file for each name that was pulled or imported. The
// file holds the image's id, so that retagging in the engine exposes no other image to a key.
const providedDir = "docker-images"

func providedFile(name string) string {
	if ref, err := reference.ParseDockerRef(name); err == nil {
		name = ref.String()
	}
	return fmt.Sprintf("%s/%x", providedDir, sha256.Sum256([]byte(name)))
}

func (i *images) recordProvided(image sandbox.Image) error {
	err := i.dir.MakeDir(providedDir)
	if err == nil {
		err = i.dir.WriteFile(providedFile(image.Name), []byte(image.ID))
	}
	if err != nil {
		return fmt.Errorf("record image %q: %w", image.Name, err)
	}
	return nil
}

func (i *images) forgetProvided(name string) error {
	if err := os.Remove(i.dir.Path(providedFile(name))); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (i *images) Provided(defaultImage string) sandbox.Catalog { return provided{i, defaultImage} }

// provided is the part of the engine's images that every key may use.
type provided struct {
	images       *images
	defaultImage string
}

// has reports whether every key may use an image. The default and the built-in images match by name alone.
func (p provided) has(name, id string) bool {
	if sameName(name, p.defaultImage) || sameName(name, sandbox.StandardImage) || sameName(name, sandbox.DesktopImage) {
		return true
	}
	recorded, err := os.ReadFile(p.images.dir.Path(providedFile(name)))
	return err == nil && string(recorded) == id
}

func (p provided) Resolve(ctx context.Context, name string) (string, error) {
	if sameName(name, p.defaultImage) {
		return p.images.Resolve(ctx, name)
	}
	found, err := p.images.find(ctx, name)
	if err != nil {
		return "", err
	}
	names := []string{name}
	if strings.Contains(name, "@") { // a digest may stand for an image that was provided by a tag
		names = append(names, found.RepoTags...)
	}
	if !slices.ContainsFunc(names, func(name string) bool { return p.has(name, found.ID) }) {
		return "", notFound(name)
	}
	return found.ID, p.images.checkPlatform(ctx, name, found.Os, found.Architecture)
}

func (p provided) List(ctx context.Context) ([]sandbox.Image, error) {
	all, err := p.images.List(ctx)
	return slices.DeleteFunc(all, func(image sandbox.Image) bool { return !p.has(image.Name, image.ID) }), err
}
