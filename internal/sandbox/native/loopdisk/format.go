//go:build linux

package loopdisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	journalMegabytes = 4
	bytesPerInode    = 8192
	inodeSize        = 256
	// maxTemplates bounds the cache, since callers choose the sizes.
	maxTemplates = 16
)

// imageSize adds what the journal and the inode tables take, so that files get the rest.
func imageSize(megabytes int) int64 {
	size := int64(megabytes) << 20
	return size + size/(bytesPerInode/inodeSize) + journalMegabytes<<20
}

// An extent is a run of blocks that are not all zero.
type extent struct {
	offset int64
	data   []byte
}

// templates holds a new filesystem for each size. One is a few dozen
// blocks, with the space's directories in them, so writing it is much quicker than running mkfs, or even mkdir.
type templates struct {
	seed Seed

	mu     sync.Mutex
	bySize map[int64][]extent
}

func (t *templates) get(ctx context.Context, size int64) ([]extent, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if extents, ok := t.bySize[size]; ok {
		return extents, nil
	}
	extents := readCache(t.seed.Cache, size)
	if extents == nil {
		var err error
		if extents, err = format(ctx, size, t.seed); err != nil {
			return nil, err
		}
		writeCache(t.seed.Cache, size, extents)
	}
	if t.bySize == nil || len(t.bySize) == maxTemplates {
		t.bySize = map[int64][]extent{}
	}
	t.bySize[size] = extents
	return extents, nil
}

func format(ctx context.Context, size int64, seed Seed) ([]extent, error) {
	content, err := os.MkdirTemp(seed.Scratch, "seed-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(content)
	if err := errors.Join(os.Chmod(content, 0o755), seed.Fill(content)); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("template", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	image := os.NewFile(uintptr(fd), "template")
	defer image.Close()
	if err := image.Truncate(size); err != nil {
		return nil, err
	}
	if err := runTool(ctx, image, "mkfs.ext4", "-q", "-F", "-m", "0", "-T", "default", "-d", content,
		"-b", strconv.Itoa(blockSize), "-i", strconv.Itoa(bytesPerInode), "-I", strconv.Itoa(inodeSize),
		"-J", "size="+strconv.Itoa(journalMegabytes), "-O", "sparse_super2,^resize_inode",
		"-E", "lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,nodiscard,no_copy_xattrs", imageArg); err != nil {
		return nil, err
	}

	var extents []extent
	zeros := make([]byte, blockSize)
	for offset := int64(0); ; offset += blockSize {
		offset, err = unix.Seek(fd, offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return extents, nil
		} else if err != nil {
			return nil, err
		}
		block := make([]byte, blockSize)
		if _, err := image.ReadAt(block, offset); err != nil {
			return nil, err
		}
		last := len(extents) - 1
		switch {
		case bytes.Equal(block, zeros):
		case last >= 0 && extents[last].offset+int64(len(extents[last].data)) == offset:
			extents[last].data = append(extents[last].data, block...)
		default:
			extents = append(extents, extent{offset, block})
		}
	}
}

// imageArg is how a tool names the image that runTool hands it.
const imageArg = "/proc/self/fd/3"

func runTool(ctx context.Context, image *os.File, name string, args ...string) error {
	path, err := findTool(name)
	if err != nil {
		return err
	}
	tool := exec.CommandContext(ctx, path, args...)
	tool.Env = []string{"LC_ALL=C"}
	tool.ExtraFiles = []*os.File{image}
	if output, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(output))
	}
	return nil
}

// findTool prefers the system's copy: it runs as root, and sbin is often not on PATH.
func findTool(name string) (string, error) {
	for _, candidate := range []string{"/usr/sbin/" + name, "/sbin/" + name, name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s was not found; install e2fsprogs", name)
}
