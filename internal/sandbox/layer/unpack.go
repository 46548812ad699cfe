package layer

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	tarBlock = 512
	maxPath  = 4095
	// maxListing bounds the memory of one layer's listing, at entryCost and the names for each entry.
	maxListing = 256 << 20
	entryCost  = 128
)

// Unpacked is a layer with what was learnt of its archive.
type Unpacked struct {
	*Layer
	// DiffID is the digest of the decompressed archive, as sha256:hex.
	DiffID string
	// Ended tells whether the archive had its end mark. Some tools leave that out
	// of a layer; where no digest is known, it is the only sign of a whole archive.
	Ended bool
}

// Unpack reads a tar archive, plain or compressed, into the empty directory
// dir. It reads source to its end, so a reader that checks a digest at EOF can fail it.
// Extended attributes are dropped, since overlayfs would obey some of them.
func Unpack(ctx context.Context, source io.Reader, dir string, owner Owner, budget *Budget) (*Unpacked, error) {
	buffered := bufio.NewReaderSize(source, bufferSize)
	plain, err := Decompress(buffered)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	u := unpacker{
		layer: &Layer{Dir: dir}, owner: owner, buffer: make([]byte, bufferSize),
		stream: &meter{ctx: ctx, source: plain, budget: budget, digest: sha256.New()},
	}
	ended, err := u.readEntries()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(io.Discard, io.MultiReader(u.stream, buffered)); err != nil {
		return nil, err
	}
	listing, err := json.Marshal(u.layer.entries)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, listingFile), listing, 0o600)
	}
	if err != nil {
		return nil, err
	}
	return &Unpacked{Layer: u.layer, DiffID: fmt.Sprintf("sha256:%x", u.stream.digest.Sum(nil)), Ended: ended}, nil
}

type unpacker struct {
	layer  *Layer
	owner  Owner
	stream *meter
	buffer []byte
	listed int
}

func (u *unpacker) readEntries() (ended bool, err error) {
	archive := tar.NewReader(u.stream)
	for {
		before := u.stream.count
		header, err := archive.Next()
		if err == io.EOF {
			// An entry's padding is less than a block.
			return u.stream.count-before >= tarBlock, nil
		}
		if errors.Is(err, io.ErrUnexpectedEOF) && u.stream.count < tarBlock {
			return false, tar.ErrHeader // too short to have been an archive
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return false, err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		if err := u.add(header, archive); err != nil {
			return false, err
		}
	}
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if reason := checkHeader(header); reason != "" {
		return &RefusedError{header.Name, reason}
	}
	u.listed += entryCost + len(header.Name) + len(header.Linkname)
	if u.listed > maxListing {
		return &RefusedError{header.Name, "is one more than a layer may hold"}
	}
	e := entry{
		Name: []byte(header.Name), Link: []byte(header.Linkname), Type: header.Typeflag,
		Mode: header.FileInfo().Mode() &^ fs.ModeType, UID: header.Uid, GID: header.Gid,
		Seconds: header.ModTime.Unix(), Nano: int64(header.ModTime.Nanosecond()),
	}
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		e.Type, e.Size = tar.TypeReg, header.Size
		if err := u.writeFile(u.layer.content(len(u.layer.entries)), &e, content); err != nil {
			return err
		}
	case tar.TypeDir, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo, tar.TypeChar, tar.TypeBlock:
	default:
		return &RefusedError{header.Name, fmt.Sprintf("is of the unknown type %q", header.Typeflag)}
	}
	u.layer.entries = append(u.layer.entries, e)
	return nil
}

// CheckNames reads a tar archive, plain or compressed, that something else will
// unpack. It fails with a RefusedError if a name or a hard link leaves the root.
func CheckNames(source io.Reader) error {
	plain, err := Decompress(bufio.NewReaderSize(source, bufferSize))
	if err != nil {
		return err
	}
	defer plain.Close()
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		if reason := checkHeader(header); reason != "" {
			return &RefusedError{header.Name, reason}
		}
	}
}

// checkHeader returns what is wrong with an entry's names, or "".
func checkHeader(header *tar.Header) string {
	switch {
	case len(header.Name) > maxPath || len(header.Linkname) > maxPath:
		return "has too long a path"
	case escapesRoot(header.Name):
		return "leads outside the root"
	case header.Typeflag == tar.TypeLink && escapesRoot(header.Linkname):
		return "is a hard link to a file outside the root"
	case header.Typeflag == tar.TypeSymlink && header.Linkname == "":
		return "is a link to nothing"
	}
	return ""
}

// escapesRoot takes a leading slash to mean the image's root, as Docker does.
func escapesRoot(name string) bool { return !filepath.IsLocal("./" + strings.TrimLeft(name, "/")) }

func (u *unpacker) writeFile(path string, e *entry, content io.Reader) error {
	if err := u.stream.budget.take(blockSize); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(&fileWriter{file: file, stream: u.stream, start: u.stream.count}, content, u.buffer)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return u.owner.setMetadata(path, e)
}

// A fileWriter charges for the holes of a sparse file, which never pass the meter.
type fileWriter struct {
	file                  *os.File
	stream                *meter
	start, written, holes int64
}

func (w *fileWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	if holes := w.written - (w.stream.count - w.start); holes > w.holes {
		if err := errors.Join(w.stream.ctx.Err(), w.stream.budget.take(holes-w.holes)); err != nil {
			return 0, err
		}
		w.holes = holes
	}
	return w.file.Write(p)
}
