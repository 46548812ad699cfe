package oci

import (
	"path/filepath"

	"github.com/agent-spaces/spaces/internal/sandbox/layer"
)

// Beside returns the path of a file or tree that the caller derives from the image, and that goes with it.
func (l *Lease) Beside(name string) string { return filepath.Join(l.hold.Name(), "derived-"+name) }

// Owners reports the owners that the image asks for, whoever has its files on disk. See layer.Tree.Owners.
func (l *Lease) Owners(count int, visit func(path string, uid, gid int)) error {
	found, err := l.store.record(l.ID)
	if err != nil {
		return err
	}
	tree, err := l.store.stack(found)
	if err == nil {
		tree.Owners(count, visit)
	}
	return err
}

// stack applies an image's layers, which the caller must hold.
func (s *Store) stack(image record) (_ *layer.Tree, err error) {
	layers := make([]*layer.Layer, len(image.Layers))
	for i, diffID := range image.Layers {
		if layers[i], err = layer.Open(s.path(layersDir, diffID)); err != nil {
			return nil, err
		}
	}
	return layer.Stack(layers...)
}
