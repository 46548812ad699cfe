// Package hosttar moves files between this machine and tar streams. What it
// unpacks comes from a space, and is treated as hostile.
package hosttar

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Skipped is called for each entry that is left out, with the reason.
type Skipped func(name, reason string)

// PackDir writes what dir holds, and the filter lets pass. Links inside it stay
// links, so they bring nothing else of this machine along. It goes on past what
// may not be read, and then fails with all those names, and with no end marker.
func PackDir(w io.Writer, dir string, skipped Skipped, filter *Filter) error {
	top, err := realPath(dir)
	if err != nil {
		return err
	}
	if err := filter.Protect(top); err != nil {
		return err
	}
	p := packer{archive: tar.NewWriter(w), scan: filter.newScan(), dir: dir}
	var unreadable []error
	for _, entry := range p.scan.walk(top) {
		err := entry.err
		if err == nil && entry.path != top {
			err = p.addEntry(top, entry, skipped)
		}
		if errors.Is(err, fs.ErrPermission) {
			unreadable = append(unreadable, err)
		} else if err != nil {
			return err
		}
	}
	if len(unreadable) > 0 {
		return errors.Join(append(unreadable, p.archive.Flush())...)
	}
	return p.archive.Close()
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
	p := packer{archive: tar.NewWriter(w), scan: &scan{}}
	if err := p.add(path, name, info); err != nil {
		return err
	}
	return p.archive.Close()
}

const unsupportedType = "it is not a file, a directory or a symbolic link"

type packer struct {
	archive *tar.Writer
	scan    *scan
	// dir is the directory as the user named it.
	dir string
}

func (p packer) addEntry(top string, entry treeEntry, skipped Skipped) error {
	name, err := filepath.Rel(top, entry.path)
	if err != nil {
		return err
	}
	if entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
		skipped(filepath.Join(p.dir, name), unsupportedType)
		return nil
	}
	info, err := entry.Info()
	if err != nil {
		return err
	}
	return p.add(entry.path, name, info)
}

func (p packer) add(path, name string, info fs.FileInfo) (err error) {
	// PAX keeps the fraction of a second, which the other formats round, perhaps into the future.
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch {
	case info.IsDir():
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
		return p.archive.WriteHeader(header)
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(path)
		if err != nil {
			return err
		}
		return p.archive.WriteHeader(header)
	}
	out, err := p.scan.open(path, info)
	defer out.close()
	if err != nil {
		return err
	}
	if out.withheld || out.scrubbed {
		if _, again := p.scan.filter.reported.LoadOrStore(path, true); !again {
			p.scan.filter.Withheld(filepath.Join(p.dir, name), out.scrubbed)
		}
	}
	if out.withheld {
		return nil
	}
	header.Typeflag, header.Size = tar.TypeReg, out.size
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = p.archive.Write(out.head)
	if rest := out.size - int64(len(out.head)); err == nil && rest > 0 {
		_, err = io.CopyN(p.archive, out.file, rest)
	}
	if err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	return nil
}
