package layer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
)

var must = layertest.Must

func roomOf(dir string, size int64) *Budget {
	room := NewBudget(dir, 0)
	room.left = size
	return room
}

// build flattens archives at dir/root, by way of their listings on disk.
func build(t *testing.T, dir string, owner Owner, archives ...[]byte) (root string, err error) {
	room, layers := roomOf(dir, 4<<20), make([]*Layer, len(archives))
	for i, archive := range archives {
		layerDir, err := os.MkdirTemp(dir, "layer-")
		must(t, err)
		if _, err := Unpack(t.Context(), bytes.NewReader(archive), layerDir, owner, room); err != nil {
			return "", err
		}
		layers[i], err = Open(layerDir)
		must(t, err)
	}
	tree, err := Stack(layers...)
	if err != nil {
		return "", err
	}
	root = filepath.Join(dir, "root")
	_, err = tree.Flatten(t.Context(), root, owner, room)
	return root, err
}

// tars reads layers parted by " | ", of entries parted by ", ".
func tars(t testing.TB, layers string) (archives [][]byte) {
	for layer := range strings.SplitSeq(layers, " | ") {
		archives = append(archives, layertest.Tar(t, strings.Split(layer, ", ")...))
	}
	return archives
}

var stacks = map[string]struct{ layers, want string }{
	"a later file wins":             {"a=1, b=1 | a=2", "a=2, b=1"},
	"implied parents":               {"./, ./a/b/c=1, /d=2", "a/, a/b/, a/b/c=1, d=2"},
	"whiteouts":                     {"a=1, d/x=1, k=1 | .wh.a, .wh.d, .wh.none", "k=1"},
	"whiteout spares its own layer": {"d/old=1 | d/new=2, .wh.d", "d/, d/new=2"},
	"opaque first":                  {"d/a=1, e/a=1 | d/, d/.wh..wh..opq, d/b=2", "d/, d/b=2, e/, e/a=1"},
	"opaque last":                   {"d/s/a=1 | d/s/b=2, d/.wh..wh..opq", "d/, d/s/, d/s/b=2"},
	"file over directory":           {"d/a=1 | d=2, d/.wh.a", "d=2"},
	"directory over file":           {"d=1 | d/, d/a=2", "d/, d/a=2"},
	"directory over link":           {"u/a=1, l -> u | l/, l/.wh..wh..opq", "l/, u/, u/a=1"},
	"file over link":                {"a=1, l -> a | l=2", "a=1, l=2"},
	"usr merge": {
		"usr/bin/old=1, bin -> usr/bin | bin/sh=2, bin/.wh.old", "bin -> usr/bin, usr/, usr/bin/, usr/bin/sh=2",
	},
	"absolute link": {
		"run/, var/run -> /run | var/run/x/y=1", "run/, run/x/, run/x/y=1, var/, var/run -> /run",
	},
	"link upward": {
		"run/, var/run -> ../run | var/run/x=1", "run/, run/x=1, var/, var/run -> ../run",
	},
	"hard link keeps old content": {"a=1 | b => a | a=2", "a=2, b=1"},
	"hard link to a link":         {"l -> /nowhere, m => l", "l -> /nowhere, m -> /nowhere"},
	"name that is not UTF-8":      {"caf\xe9=1", "caf\xe9=1"},
}

func TestLayersStackAsInDocker(t *testing.T) {
	for name, test := range stacks {
		t.Run(name, func(t *testing.T) {
			root, err := build(t, t.TempDir(), Owner{}, tars(t, test.layers)...)
			must(t, err)
			if diff := cmp.Diff(strings.Split(test.want, ", "), layertest.Describe(t, root)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// OUT stands for a directory of the test's own, beside the root.
var escapes = []string{
	"../out/new=x", "a/../../out/new=x", "/../out/new=x", "../out/.wh.secret", ".wh...", ". -> OUT",
	"l -> OUT, l/new=x", "l -> OUT | l/secret=x", "l -> ../out | l/new=x", "l -> OUT | l/.wh.secret",
	"l -> OUT | l/.wh..wh..opq", "l -> OUT | l/sub/", "a -> ., l -> a/../out, l/new=x", "l -> l, l/new=x",
	"h => ../out/secret", "h => OUT/secret", "l -> OUT, h => l/secret", "d/, h => d",
}

func TestLayerThatReachesOutsideItsRootIsRefused(t *testing.T) {
	for _, layers := range escapes {
		dir := t.TempDir()
		out := filepath.Join(dir, "out")
		must(t, os.Mkdir(out, 0o700))
		must(t, os.WriteFile(filepath.Join(out, "secret"), []byte("kept"), 0o600))
		_, err := build(t, dir, Owner{}, tars(t, strings.ReplaceAll(layers, "OUT", out))...)
		if !errors.As(err, new(*RefusedError)) {
			t.Errorf("%s: got %v, want a refusal", layers, err)
		}
		if got := layertest.Describe(t, out); !slices.Equal(got, []string{"secret=kept"}) {
			t.Errorf("%s: left %q outside", layers, got)
		}
	}
}

func TestMetadataIsKeptAndDevicesAndAttributesAreNot(t *testing.T) {
	owner, wantID := Owner{}, func(int) int { return os.Getuid() }
	if os.Getuid() == 0 {
		owner, wantID = Owner{Base: 500000, Count: 65536}, func(id int) int { return 500000 + id }
	}
	when := time.Unix(1600000000, 0)
	attributes := map[string]string{
		"SCHILY.xattr.user.overlay.opaque": "y", "SCHILY.xattr.trusted.overlay.redirect": "/x",
	}
	cases := []struct {
		header tar.Header
		mode   fs.FileMode
		id     int
	}{
		{tar.Header{Name: "d/", Mode: 0o1555, Uid: 7}, fs.ModeDir | fs.ModeSticky | 0o555, 7},
		{tar.Header{Name: "d/su", Mode: 0o4755}, fs.ModeSetuid | 0o755, 0},
		{tar.Header{Name: "d/far", Mode: 0o644, Uid: 1 << 20}, 0o644, nobody},
		{tar.Header{Name: "d/pipe", Mode: 0o640, Typeflag: tar.TypeFifo}, fs.ModeNamedPipe | 0o640, 0},
		{tar.Header{Name: "d/link", Linkname: "su", Typeflag: tar.TypeSymlink, Uid: 9}, fs.ModeSymlink | 0o777, 9},
	}
	entries := []layertest.Entry{{Header: tar.Header{Name: "null", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}}}
	for _, c := range cases {
		c.header.ModTime, c.header.PAXRecords = when, attributes
		entries = append(entries, layertest.Entry{Header: c.header})
	}
	root, err := build(t, layertest.TempDir(t), owner,
		layertest.Archive(t, entries...), layertest.Tar(t, "d/same => d/su"))
	must(t, err)
	stat := func(name string) fs.FileInfo {
		info, err := os.Lstat(filepath.Join(root, name))
		must(t, err)
		return info
	}
	for _, c := range cases {
		info := stat(c.header.Name)
		uid := int(info.Sys().(*syscall.Stat_t).Uid)
		if info.Mode() != c.mode || uid != wantID(c.id) || !info.ModTime().Equal(when) {
			t.Errorf("%s is %v of %d at %v, want %v of %d at %v", c.header.Name,
				info.Mode(), uid, info.ModTime(), c.mode, wantID(c.id), when)
		}
		names := make([]byte, 1024)
		_, _ = unix.Llistxattr(filepath.Join(root, c.header.Name), names)
		if bytes.Contains(names, []byte("overlay")) {
			t.Errorf("%s has an overlay attribute", c.header.Name)
		}
	}
	if !os.SameFile(stat("d/su"), stat("d/same")) {
		t.Error("a hard link to a lower layer's file is a copy")
	}
	if _, err := os.Lstat(filepath.Join(root, "null")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the device node: %v, want none", err)
	}
}

func TestUnpackingStopsWhenItsRoomEnds(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "holes"), nil, 0o600))
	must(t, os.Truncate(filepath.Join(dir, "holes"), 16<<20))
	for _, flag := range []string{"--gzip", "--sparse"} {
		archive, err := exec.Command("tar", "-c", flag, "-C", dir, "holes").Output()
		must(t, err)
		if _, err := build(t, t.TempDir(), Owner{}, archive); len(archive) > 1<<20 || !errors.Is(err, ErrDiskFull) {
			t.Errorf("tar %s of %d bytes: got %v, want ErrNoRoom", flag, len(archive), err)
		}
	}
}

// Absolute names and links are kept out, so that even a broken unpacker could
// reach only the test's own directory: the root lies deeper than a name can climb.
func FuzzUnpack(f *testing.F) {
	for _, test := range stacks {
		f.Add(test.layers, []byte(nil))
	}
	for _, layers := range escapes {
		f.Add(strings.ReplaceAll(layers, "OUT", "../out"), []byte(nil))
	}
	f.Add("a=1", layertest.Tar(f, "d/", "d/f=1", "l -> d", "l/h => d/f"))
	f.Fuzz(func(t *testing.T, layers string, raw []byte) {
		const climb = 4
		if strings.Count(layers, "..")+bytes.Count(raw, []byte("..")) > climb ||
			strings.Contains(layers, "\x00") || hasAbsolute(raw) {
			return
		}
		var archives [][]byte
		for layer := range strings.SplitSeq(layers, " | ") {
			entries := layertest.Parse(strings.Split(layer, ", ")...)
			for i := range entries {
				e := &entries[i]
				e.Name, e.Linkname = "./"+e.Name, "./"+e.Linkname
				if strings.HasSuffix(e.Name, "/") {
					e.Typeflag, e.Content = tar.TypeDir, ""
				}
			}
			archives = append(archives, layertest.Archive(t, entries...))
		}
		top := layertest.TempDir(t)
		dir := filepath.Join(top, strings.Repeat("in/", climb))
		must(t, os.MkdirAll(dir, 0o700))
		_, _ = build(t, dir, Owner{}, append(archives, raw)...)
		for at := dir; at != filepath.Dir(top); at = filepath.Dir(at) {
			found, err := os.ReadDir(at)
			must(t, err)
			for _, entry := range found {
				name := entry.Name()
				if !entry.IsDir() || name != "in" && name != "root" && !strings.HasPrefix(name, "layer-") {
					t.Fatalf("%s was written outside the root, in %s", name, at)
				}
			}
		}
	})
}

func hasAbsolute(archive []byte) bool {
	for reader := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := reader.Next()
		if err != nil {
			return false
		}
		if filepath.IsAbs(header.Name) || filepath.IsAbs(header.Linkname) {
			return true
		}
	}
}
