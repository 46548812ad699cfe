//go:build linux

package loopdisk

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/protocol"
)

// resizeSuffix names the copy of an image that is being resized.
const resizeSuffix = ".resizing"

// resize replaces a locked image by one of the size for the limit, and returns that, locked too.
// It works on a copy, since a filesystem does not survive a resize that is cut short.
func resize(ctx context.Context, old *os.File, megabytes int) (_ *os.File, err error) {
	image, err := openLocked(ctx, old.Name()+resizeSuffix, os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_, _ = image.Close(), os.Remove(image.Name()) // Open removes what is left
		}
	}()
	if err := copySparse(image, old); err != nil {
		return nil, err
	}
	const repaired = 1
	err = runTool(ctx, image, "e2fsck", "-f", "-p", imageArg)
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != repaired) {
		return nil, err
	}
	size := imageSize(megabytes)
	if err := runTool(ctx, image, "resize2fs", imageArg, strconv.FormatInt(size/blockSize, 10)); err != nil {
		if strings.Contains(err.Error(), "smaller than minimum") {
			return nil, tooSmall(megabytes)
		}
		return nil, err
	}
	if err := errors.Join(image.Truncate(size), image.Sync()); err != nil {
		return nil, err
	}
	if err := os.Rename(image.Name(), old.Name()); err != nil {
		return nil, err
	}
	return image, datadir.Sync(filepath.Dir(old.Name()))
}

func copySparse(to, from *os.File) error {
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			size, err := from.Seek(0, io.SeekEnd)
			return errors.Join(err, to.Truncate(size))
		}
		if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		_, fromErr := from.Seek(start, io.SeekStart)
		_, toErr := to.Seek(start, io.SeekStart)
		if _, err := io.CopyN(to, from, end-start); err != nil || fromErr != nil || toErr != nil {
			return errors.Join(fromErr, toErr, err)
		}
	}
}

// RoomToResize returns how much the data disk must have free for Open to bring an image to this limit.
func RoomToResize(path string, megabytes int, margin int64) int64 {
	var image unix.Stat_t
	size := imageSize(megabytes)
	switch {
	case unix.Stat(path, &image) != nil || image.Size == size:
		return 0
	case image.Size > size:
		return margin + image.Blocks*512 + min(size, image.Blocks*512) // files move into the copy's holes
	}
	return margin + image.Blocks*512
}

// CheckFit refuses a limit that the files on a mounted disk already pass.
func CheckFit(mount *os.File, megabytes int) error {
	if Used(mount) > int64(megabytes)<<20 {
		return tooSmall(megabytes)
	}
	return nil
}

func tooSmall(megabytes int) error {
	return protocol.Errorf(protocol.CodeConflict,
		"the space's files do not fit in a disk of %d MiB; delete some first", megabytes)
}
