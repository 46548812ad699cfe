package sandboxtest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// archiveOf makes a tar archive in which each file holds Size times "x".
func (s subject) archiveOf(headers ...tar.Header) *bytes.Buffer {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, header := range headers {
		must(s, archive.WriteHeader(&header))
		_, err := archive.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(s, err)
	}
	must(s, archive.Close())
	return &out
}

func (s subject) unpack(dir string, headers ...tar.Header) (int64, error) {
	return s.space().Files().WriteArchive(s.Context(), dir, s.archiveOf(headers...))
}

// sameTree has more entries and bytes than a batch holds, and files on both sides of the size that travels inline.
func sameTree(s subject, smallFiles int) {
	s.output(
		`mkdir -p from/{empty,many,$(seq -s / 60)} && cd from && seq ` + strconv.Itoa(smallFiles) +
			` | split -l 1 -a 3 - many/ && echo deep > $(seq -s / 60)/f &&
		for size in 0 65536 524287 524288 524289; do head -c $size /dev/urandom > size$size; done &&
		ln -s many/aaa link && ln -s /nowhere dangling && chmod 750 empty && chmod 400 many/aab && chmod 777 many/aac &&
		find . -type f -exec touch -d @1500000000 {} +`)
	const describe = `; (find . -type f -printf '%p %m %s %T@ %u\n' -o -printf '%p %y %m %l %u\n'; ` +
		`find . -type f -exec cksum {} +) | sort | cksum`
	want := strings.TrimSpace(s.output("cd from" + describe))
	var archive bytes.Buffer
	must(s, s.space().Files().ReadArchive(s.Context(), "from", &archive))
	for range 2 { // the second replaces every file and link
		_, err := s.space().Files().WriteArchive(s.Context(), "to", bytes.NewReader(archive.Bytes()))
		must(s, err)
		s.expect("cd to"+describe, want)
		s.output("echo changed > to/many/aaa; ln -sf elsewhere to/link")
	}
}

func archiveThroughLinks(s subject) {
	s.output(
		"mkdir to /tmp/real; echo old > target; ln -s /tmp/real to/dir; ln -s ../target to/file; ln -s /usr to/outside")
	written, err := s.unpack("to", tar.Header{Name: "a", Size: 1}, tar.Header{Name: "dir/", Typeflag: tar.TypeDir},
		tar.Header{Name: "dir/sub/b", Size: 2}, tar.Header{Name: "file", Size: 3}, tar.Header{Name: "z", Size: 4})
	if err != nil || written != 10 {
		s.Fatalf("wrote %d bytes, %v", written, err)
	}
	s.expect("readlink to/dir to/file; stat -c %s to/a /tmp/real/sub/b target to/z", "/tmp/real\n../target\n1\n2\n3\n4")
	_, err = s.unpack("to", tar.Header{Name: "outside/f"})
	s.expectError(err, protocol.CodeForbidden, "to/outside/f")
}

func archiveStopsAtAFailure(s subject) {
	s.output("mkdir -p to/dir; touch to/file")
	for _, c := range []struct {
		entry  tar.Header
		code   protocol.Code
		phrase string
	}{
		{tar.Header{Name: "dir"}, protocol.CodeValidation, `to/dir" is a directory`},
		{tar.Header{Name: "dir", Typeflag: tar.TypeSymlink, Linkname: "file"}, protocol.CodeValidation, "is a directory"},
		{tar.Header{Name: "file/f"}, protocol.CodeValidation, `to/file/f" needs a directory`},
		{tar.Header{Name: "file/", Typeflag: tar.TypeDir}, protocol.CodeConflict, `to/file" already exists`},
	} {
		written, err := s.unpack("to", tar.Header{Name: "before", Size: 1}, c.entry, tar.Header{Name: "later", Size: 2})
		s.expectError(err, c.code, c.phrase)
		if written != 1 {
			s.Errorf("wrote %d bytes", written)
		}
		s.expect("ls -A to; rm to/before", "before\ndir\nfile")
	}
}

// A hangUp cancels the request as it fails, as a broken HTTP connection does.
type hangUp context.CancelFunc

func (cancel hangUp) Read([]byte) (int, error) {
	cancel()
	return 0, errors.New("hung up")
}

func archiveBreaksOff(s subject) {
	archive := s.archiveOf(tar.Header{Name: "whole", Size: 1}, tar.Header{Name: "part", Size: 5000})
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	_, err := s.space().Files().WriteArchive(ctx, "to", io.MultiReader(io.LimitReader(archive, 3000), hangUp(cancel)))
	if err == nil {
		s.Error("half an archive passed for whole")
	}
	s.expect("ls -A to", "whole")
}
