package client

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
)

// UploadOptions adjust UploadDir.
type UploadOptions struct {
	// Exclude, if set, is asked about each entry, by its path below the directory with / between the names.
	// A directory that it excludes is not entered.
	Exclude func(name string) bool
}

// UploadDir copies what a local directory holds into the directory at path, as WriteTar would. Links stay links,
// so they bring nothing else of this machine along. Sockets, FIFOs and devices are left out.
func (c *Client) UploadDir(ctx context.Context, spaceID, localDir, path string, options UploadOptions) error {
	root, err := os.OpenRoot(localDir)
	if err != nil {
		return err
	}
	defer root.Close()
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(root, writer, options.Exclude)
		writer.CloseWithError(err)
		packed <- err
	}()
	err = c.WriteTar(ctx, spaceID, path, reader)
	_ = reader.Close() // it is a pipe, whose writer this releases
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

// anyNames is Root.FS without its refusal of names that are not UTF-8.
type anyNames struct{ *os.Root }

func (a anyNames) Open(name string) (fs.File, error) { return a.Root.Open(name) }

func pack(tree *os.Root, out io.Writer, exclude func(string) bool) error {
	archive := tar.NewWriter(out)
	err := fs.WalkDir(anyNames{tree}, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case exclude == nil || !exclude(name):
			return packEntry(archive, tree, name)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

func packEntry(archive *tar.Writer, tree *os.Root, name string) error {
	info, err := tree.Lstat(name)
	if err != nil {
		return err
	}
	// PAX keeps the fraction of a second, which the other formats round, perhaps into the future.
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch info.Mode().Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = tree.Readlink(name); err != nil {
			return err
		}
		return archive.WriteHeader(header)
	case 0:
		file, err := tree.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(archive, file, header.Size); err != nil {
			return &fs.PathError{Op: "upload", Path: name, Err: err}
		}
	}
	return nil
}
