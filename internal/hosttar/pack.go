// Package hosttar moves files between this machine and tar streams. What it
// unpacks comes from a space, and is treated as hostile.
package hosttar

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Skipped is told of each entry that is left out, and why.
type Skipped func(name, reason string)

// PackDir writes what dir holds. Links inside it stay links, so they bring
// nothing else of this machine along. It leaves out the files for which withhold, if set, is true.
func PackDir(w io.Writer, dir string, skipped Skipped, withhold func(path string, info fs.FileInfo) bool) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		if entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			skipped(path, notPlain)
			return nil
		}
		info, err := entry.Info()
		if err != nil || withhold != nil && info.Mode().IsRegular() && withhold(path, info) {
			return err
		}
		name, err := filepath.Rel(dir, path)
		if err != nil {
			return err
		}
		return add(archive, path, name, info)
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// PackFile writes the regular file that path leads to, under the given name.
func PackFile(w io.Writer, path, name string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	archive := tar.NewWriter(w)
	if err := add(archive, path, name, info); err != nil {
		return err
	}
	return archive.Close()
}

const notPlain = "it is not a file, a directory or a symbolic link"

func add(archive *tar.Writer, path, name string, info fs.FileInfo) (err error) {
	// PAX keeps the fraction of a second, which the other formats round, perhaps into the future.
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = os.Readlink(path); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, file, header.Size); err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	return nil
}
