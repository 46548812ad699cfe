package client

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	defaultMaxDownload = 10 << 30
	// entryCost is charged for every entry of a download, so that empty ones are not endless.
	entryCost = 4096
	// maxSkipped bounds the names that a download reports.
	maxSkipped = 1000
)

// DownloadOptions adjust DownloadDir.
type DownloadOptions struct {
	// Overwrite lets the local directory hold something already, and replaces its files. Code in the space can then
	// change what your own programs run, as through .git/hooks or a Makefile.
	Overwrite bool
	// MaxBytes bounds the size of the files together, since a sparse file can be far larger than the space
	// that holds it. The default is 10 GiB.
	MaxBytes int64
}

// DownloadDir copies what the directory at path holds into a local one, which must be new or empty. It changes
// nothing outside that, whatever the space holds. It skips links that lead outside, and returns the names of the
// first 1,000. If entries are kept back, it writes the rest, and fails as ReadTar's reader does.
func (c *Client) DownloadDir(
	ctx context.Context, spaceID, path, localDir string, options DownloadOptions,
) (skipped []string, err error) {
	if held, _ := os.ReadDir(localDir); len(held) > 0 && !options.Overwrite {
		return nil, protocol.Errorf(protocol.CodeValidation,
			"%s is not empty; name a new directory, or set Overwrite", localDir)
	}
	body, err := c.ReadTar(ctx, spaceID, path)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	if err := os.MkdirAll(localDir, 0o777); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(localDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	u := unpacker{root: root}
	err = u.unpack(body, cmp.Or(options.MaxBytes, defaultMaxDownload))
	return u.skipped, err
}

type unpacker struct {
	root    *os.Root
	skipped []string
	// checked is the last directory that had no link in its path. No entry replaces a directory, so that stays true.
	checked string
}

func (u *unpacker) unpack(body io.Reader, maxBytes int64) error {
	for archive, remaining := tar.NewReader(body), maxBytes; ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, io.LimitReader(body, 4*maxArchiveError)) // an error may follow
			return err
		}
		if err != nil {
			return err
		}
		if header.Size > remaining-entryCost {
			return protocol.Errorf(protocol.CodeTooLarge,
				"stopped at %q: the files pass %d bytes; raise MaxBytes", header.Name, maxBytes)
		}
		remaining -= max(header.Size, 0) + entryCost
		if err := u.place(header, archive); err != nil {
			return fmt.Errorf("unpack %q into %s: %w", header.Name, u.root.Name(), err)
		}
	}
}

func (u *unpacker) place(header *tar.Header, content io.Reader) error {
	if !filepath.IsLocal(header.Name) {
		return errors.New("its path leads outside")
	}
	name, mode := filepath.Clean(header.Name), fs.FileMode(header.Mode).Perm()
	// Cleaned, a target climbs only at its start, through real directories.
	// Otherwise "a/.." would climb from wherever the link a leads.
	target := filepath.Clean(header.Linkname)
	switch {
	case header.Typeflag == tar.TypeDir:
		return u.makeDir(name, mode|0o700)
	case header.Typeflag == tar.TypeReg:
		return u.replace(name, func(temp string) error {
			file, err := u.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
			if err != nil {
				return err
			}
			_, err = io.Copy(file, content)
			return errors.Join(err, file.Close(), u.root.Chtimes(temp, header.ModTime, header.ModTime))
		})
	case header.Typeflag == tar.TypeSymlink && !os.IsPathSeparator(target[0]) &&
		filepath.VolumeName(target) == "" && filepath.IsLocal(filepath.Join(filepath.Dir(name), target)):
		return u.replace(name, func(temp string) error { return u.root.Symlink(target, temp) })
	case len(u.skipped) < maxSkipped:
		u.skipped = append(u.skipped, filepath.ToSlash(name))
	}
	return nil
}

// makeDir makes sure that dir and its parents are directories, and not links to any.
func (u *unpacker) makeDir(dir string, mode fs.FileMode) error {
	if dir == "." || dir == u.checked {
		return nil
	}
	if err := u.makeDir(filepath.Dir(dir), 0o777); err != nil {
		return err
	}
	info, err := u.root.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = u.root.Mkdir(dir, mode)
	} else if err == nil && !info.IsDir() {
		err = fmt.Errorf("%q is a file or a link, where a directory is needed", dir)
	}
	if err == nil {
		u.checked = dir
	}
	return err
}

// replace has write make a new entry, and renames that, so that nothing is written through a link of either kind.
func (u *unpacker) replace(name string, write func(temp string) error) error {
	if err := u.makeDir(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(name), ".spaces-"+rand.Text())
	err := write(temp)
	if err == nil {
		err = u.root.Rename(temp, name)
	}
	if err != nil {
		_ = u.root.Remove(temp) // it may never have been made
	}
	return err
}
