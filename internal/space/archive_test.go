package space_test

import (
	"archive/tar"
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// archiveOf makes a tar archive in which each file holds Size times "x".
func archiveOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, header := range headers {
		must(t, archive.WriteHeader(&header))
		must(t, errOf(archive.Write(bytes.Repeat([]byte("x"), int(header.Size)))))
	}
	must(t, archive.Close())
	return out.Bytes()
}

func TestArchiveCarriesModesTimesLinksAndEmptyDirectories(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id, then := f.create(protocol.SpaceOptions{}), time.Unix(1_500_000_000, 0)
	written, err := f.space(id).Files().WriteArchive(ctx, "in", bytes.NewReader(archiveOf(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o755},
		tar.Header{Name: "./empty/", Typeflag: tar.TypeDir, Mode: 0o750},
		tar.Header{Name: "./bin/表 #1", Mode: 0o4755, Size: 200_000, ModTime: then},
		tar.Header{Name: "./hard", Typeflag: tar.TypeLink, Linkname: "./bin/表 #1", Mode: 0o755, ModTime: then},
		tar.Header{Name: "./soft", Typeflag: tar.TypeSymlink, Linkname: "/nowhere"},
		tar.Header{Name: "~", Mode: 0o400, ModTime: then},
	)))
	if err != nil || written != 400_000 {
		t.Fatalf("wrote %d, %v", written, err)
	}
	var copied bytes.Buffer
	must(t, f.space(id).Files().ReadArchive(ctx, "in", &copied))
	must(t, errOf(f.space(id).Files().WriteArchive(ctx, "~/out", &copied)))
	for _, dir := range []string{"in", "~/out"} {
		f.prints(id, "cd "+dir+"; stat -c '%a %s %Y' bin/* hard ./~; stat -c %a empty; readlink soft; cmp hard bin/*",
			"755 200000 1500000000\n755 200000 1500000000\n400 0 1500000000\n750\n/nowhere\n")
	}
}

func TestArchiveCarriesNamesThatAreNotUTF8(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	f.prints(id, `mkdir -p in/$'d\377' && echo kept > in/$'d\377/caf\351'`, "")
	var copied bytes.Buffer
	must(t, f.space(id).Files().ReadArchive(ctx, "in", &copied))
	must(t, errOf(f.space(id).Files().WriteArchive(ctx, "out", &copied)))
	f.prints(id, `cat out/$'d\377/caf\351'`, "kept\n")
}

func TestArchiveEntryCannotLeaveItsDirectory(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	link := tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: ".."}
	for mention, headers := range map[string][]tar.Header{
		"../escaped":         {{Name: "../escaped"}},
		"a/../../escaped":    {{Name: "a/../../escaped"}},
		"/workspace/escaped": {{Name: "/workspace/escaped"}},
		"link/escaped":       {link, {Name: "link/escaped"}},
		"../other":           {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../other"}},
		"pipe":               {{Name: "pipe", Typeflag: tar.TypeFifo}},
	} {
		refused(t,
			errOf(f.space(id).Files().WriteArchive(t.Context(), "in", bytes.NewReader(archiveOf(t, headers...)))),
			protocol.CodeValidation, mention)
	}
	f.prints(id, "ls -A", "in\n")
}

func TestCutOffArchiveIsAnErrorAndLeavesNoPartOfAFile(t *testing.T) {
	f := start(t, space.Options{})
	id := f.create(protocol.SpaceOptions{})
	whole := archiveOf(t, tar.Header{Name: "a", Mode: 0o644, Size: 700}, tar.Header{
		Name: strings.Repeat("b", 120), Mode: 0o644, Size: 700,
	})
	for length := 0; length < len(whole); length += 256 {
		refused(t, errOf(f.space(id).Files().WriteArchive(t.Context(), "", bytes.NewReader(whole[:length]))),
			protocol.CodeValidation, "cut off")
		f.prints(id, "find . -type f ! -size 700c", "")
	}
	refused(t,
		errOf(f.space(id).Files().WriteArchive(t.Context(), "new", strings.NewReader(strings.Repeat("text ", 500)))),
		protocol.CodeValidation, "not a tar archive")
	var out bytes.Buffer
	refused(t, f.space(id).Files().ReadArchive(t.Context(), "new", &out), protocol.CodeFileNotFound, "new")
	if out.Len() > 0 {
		t.Errorf("a missing directory gave %d bytes", out.Len())
	}
}

func TestEveryListedPathLeadsToItsFile(t *testing.T) {
	f, ctx := start(t, space.Options{}), t.Context()
	id := f.create(protocol.SpaceOptions{})
	f.prints(id, "mkdir ./~ ~/d; printf 1 > ./~/a; printf 22 > ~/d/b", "")
	for dir, want := range map[string]string{
		"": "./~/a", "./~": "./~/a", "/workspace/": "/workspace/~/a", "~/d/": "~/d/b",
	} {
		listing, err := f.space(id).Files().List(ctx, dir, true)
		must(t, err)
		i := slices.IndexFunc(listing.Files, func(entry protocol.FileEntry) bool { return entry.Path == want })
		file, err := f.space(id).Files().Read(ctx, want, "")
		if i < 0 || err != nil || file.Size != listing.Files[i].Size {
			t.Errorf("%q lists %+v, and %q reads %+v, %v", dir, listing, want, file, err)
		}
	}
}
