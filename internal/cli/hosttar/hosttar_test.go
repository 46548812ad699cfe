package hosttar_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

var must = expecttest.Must

func file(name string) tar.Header {
	return tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: 4}
}

func link(name, target string) tar.Header {
	return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
}

func archive(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	t.Helper()
	var buffer bytes.Buffer
	w := tar.NewWriter(&buffer)
	for _, header := range headers {
		must(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return &buffer
}

func TestATreeKeepsItsContentModesAndLinks(t *testing.T) {
	from, to := t.TempDir(), filepath.Join(t.TempDir(), "new")
	const odd = "bin/-表 #1+50%?.sh"
	must(t, os.MkdirAll(from+"/bin/empty", 0o755), os.WriteFile(from+"/"+odd, []byte("hi"), 0o700),
		os.Symlink("../"+odd, from+"/bin/link"), syscall.Mkfifo(from+"/fifo", 0o600))
	var packed bytes.Buffer
	var skipped []string
	note := func(name, _ string) { skipped = append(skipped, filepath.Base(name)) }
	must(t, hosttar.PackDir(&packed, from, note, nil), hosttar.Unpack(&packed, to, 1<<20, note, nil))

	content, readErr := os.ReadFile(to + "/bin/link")
	info, statErr := os.Stat(to + "/" + odd)
	_, emptyErr := os.ReadDir(to + "/bin/empty")
	must(t, readErr, statErr, emptyErr)
	if string(content) != "hi" || info.Mode() != 0o700 || !slices.Equal(skipped, []string{"fifo"}) {
		t.Errorf("content %q, mode %v, skipped %q", content, info.Mode(), skipped)
	}
}

func TestAHostileArchiveReachesNothingOutside(t *testing.T) {
	setuid := file("setuid")
	setuid.Mode = 0o6755
	for name, c := range map[string]struct {
		entries []tar.Header
		refused bool
	}{
		"a climbing name":              {[]tar.Header{file("../secret")}, true},
		"a write through a new link":   {[]tar.Header{link("up", ".."), file("up/secret")}, false},
		"a write through an old link":  {[]tar.Header{file("old-dir/secret")}, true},
		"a file over an old link":      {[]tar.Header{file("old-link"), file("old-hard")}, false},
		"a link made through a link":   {[]tar.Header{link("here", "."), link("here/up", "..")}, true},
		"a link that climbs by a link": {[]tar.Header{link("here", "."), link("up", "here/..")}, false},
		"an absolute link":             {[]tar.Header{link("root", "/")}, false},
		"a hard link": {
			[]tar.Header{{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../secret"}, file("hard")}, false,
		},
		"special files": {
			[]tar.Header{{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}, setuid}, false,
		},
		"more than the space holds": {[]tar.Header{{Typeflag: tar.TypeReg, Name: "sparse", Size: 1 << 20}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			outside, err := filepath.EvalSymlinks(t.TempDir())
			dir := outside + "/out"
			must(t, err, os.Mkdir(dir, 0o755), os.WriteFile(outside+"/secret", []byte("safe"), 0o600),
				os.Symlink("..", dir+"/old-dir"),
				os.Symlink("../secret", dir+"/old-link"), os.Link(outside+"/secret", dir+"/old-hard"))
			err = hosttar.Unpack(archive(t, c.entries...), dir, 1<<19, func(string, string) {}, nil)
			if (err != nil) != c.refused {
				t.Errorf("error %v, want refused = %v", err, c.refused)
			}
			if secret, _ := os.ReadFile(outside + "/secret"); string(secret) != "safe" {
				t.Errorf("the file outside now holds %q", secret)
			}
			must(t, filepath.Walk(outside, func(path string, info fs.FileInfo, err error) error {
				if err != nil || path == outside || path == outside+"/secret" ||
					strings.HasPrefix(info.Name(), "old-") {
					return err
				}
				resolved, err := filepath.EvalSymlinks(path)
				if !strings.HasPrefix(resolved, dir) || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeDevice) != 0 {
					t.Errorf("%s leads to %s, with mode %v", path, resolved, info.Mode())
				}
				return err
			}))
		})
	}
}

func TestAFailedCopyKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/a", []byte("old"), 0o600))
	for name, err := range map[string]error{
		"cut-off archive": hosttar.Unpack(io.LimitReader(archive(t, file("a")), 514), dir, 1<<20, nil, nil),
		"broken stream":   hosttar.SaveFile(iotest.TimeoutReader(strings.NewReader("new")), dir+"/a", 1<<20),
		"too large":       hosttar.SaveFile(strings.NewReader("new"), dir+"/a", 2),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	content, _ := os.ReadFile(dir + "/a")
	if entries, _ := os.ReadDir(dir); string(content) != "old" || len(entries) != 1 {
		t.Errorf("content %q among %v", content, entries)
	}
}

func TestSaveFileKeepsPermissionsThatTheUmaskWouldTake(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	path := filepath.Join(t.TempDir(), "shared")
	must(t, os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o664), hosttar.SaveFile(strings.NewReader("new"), path, 3))
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode() != 0o664 {
		t.Errorf("got the mode %v", info.Mode())
	}
}
