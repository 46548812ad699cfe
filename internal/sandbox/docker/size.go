package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/protocol"
)

// A commit writes out the holes of sparse files, which the disk limit does not count, and so
// could fill the engine's disk. The files are therefore measured first, at their full length.
// The classic image store does that, but containerd's counts only allocated blocks.

// checkSnapshotSize is for a sandbox whose workload is frozen.
func (s *instance) checkSnapshotSize(ctx context.Context) (err error) {
	var size int64
	if s.engine.countsBlocks {
		size, err = s.client.ApparentSize(ctx)
	} else {
		size, _, err = s.layerSizes(ctx)
	}
	if err == nil && size > s.diskLimit()+s.diskLimit()/16 {
		return s.tooLarge(size, "take a snapshot", "delete some first")
	}
	return err
}

// checkRecreateSize has no guest to ask. A space that has overshot
// its limit must still start, or it could never delete anything.
func (s *instance) checkRecreateSize(ctx context.Context) error {
	const margin = 1 << 30 // more than a fast writer gets past a small limit
	limit := 2*s.diskLimit() + margin
	size, image, err := s.layerSizes(ctx)
	if err == nil && s.engine.countsBlocks && size <= limit {
		size, err = s.exportSize(ctx, image+limit)
		size -= image
	}
	if err == nil && size > limit {
		return s.tooLarge(size, "move the space to a new container", "raise its disk limit, then delete some")
	}
	return err
}

func (s *instance) tooLarge(size int64, action, advice string) error {
	return protocol.Errorf(protocol.CodeConflict,
		"cannot %s: its files come to %d MiB or more with sparse ones written out, over its disk limit of %d MiB; %s",
		action, size>>20, s.spec.Limits.DiskMB, advice)
}

// layerSizes returns the engine's figures for what the container wrote, and for its image.
func (s *instance) layerSizes(ctx context.Context) (written, image int64, err error) {
	found, err := s.api.ContainerInspect(ctx, s.container.id, client.ContainerInspectOptions{Size: true})
	if err != nil {
		return 0, 0, fmt.Errorf("measure the container %s: %w", s.container.name, err)
	}
	own, all := found.Container.SizeRw, found.Container.SizeRootFs
	if own == nil || all == nil || *own < 0 {
		return 0, 0, unavailable("Docker could not measure the container %s; see the engine's log", s.container.name)
	}
	return *own, *all - *own, nil
}

// exportSize adds up the lengths of all the container's files. It stops once they pass most, before it reads that file.
func (s *instance) exportSize(ctx context.Context, limit int64) (size int64, err error) {
	files, err := s.api.ContainerExport(ctx, s.container.id, client.ContainerExportOptions{})
	if err != nil {
		return 0, fmt.Errorf("measure the container %s: %w", s.container.name, err)
	}
	defer files.Close()
	for entries := tar.NewReader(files); size <= limit; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, fmt.Errorf("measure the container %s: %w", s.container.name, err)
		}
		size += min(header.Size, limit+1)
	}
	return size, nil
}
