package client_test

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

func TestAWatchSeesWhatTheOtherFileCallsDo(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	if created, err := c.MakeDirectory(ctx, space.ID, "a #?/b"); err != nil || !created {
		t.Fatalf("got %t, %v", created, err)
	}
	watch, err := c.WatchFiles(ctx, space.ID, "a #?", true)
	must(t, err, c.WriteFile(ctx, space.ID, "a #?/b/f", strings.NewReader("abc")),
		c.MoveFile(ctx, space.ID, protocol.Move{Source: "a #?/b/f", Target: "a #?/g"}))
	if stat, err := c.StatFile(ctx, space.ID, "a #?/g"); err != nil || stat.Size != 3 || stat.Owner != "agent" {
		t.Errorf("got %+v, %v", stat, err)
	}
	found, err := c.SearchFiles(ctx, space.ID, protocol.Search{Pattern: "b"})
	if want := (protocol.Match{Path: "a #?/g", Line: 1, Text: "abc"}); len(found.Matches) != 1 || found.Matches[0] != want {
		t.Errorf("got %+v, %v", found, err)
	}
	must(t, c.MoveFile(ctx, space.ID, protocol.Move{Source: "a #?", Target: "gone"}))
	var seen []string
	must(t, watch.Follow(func(change protocol.FileChange) error {
		seen = append(seen, string(change.Type)+" "+change.Path)
		return nil
	}))
	if want := []string{"create a #?/b/f", "rename a #?/b/f", "create a #?/g", "rename a #?"}; !slices.Equal(seen, want) {
		t.Errorf("saw %q", seen)
	}
	if _, err := c.StatFile(ctx, space.ID, "a #?"); protocol.ReasonOf(err) != protocol.ReasonNotFound {
		t.Errorf("got %v", err)
	}
	_, err = c.FilesAs(protocol.UserRoot).StatFile(ctx, space.ID, "gone")
	wantCode(t, err, protocol.CodeValidation)
}

// describeTree returns a line for each entry.
func describeTree(t *testing.T, dir string) (lines []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		must(t, err)
		content, linkErr := os.Readlink(filepath.Join(dir, name))
		if linkErr != nil {
			read, _ := os.ReadFile(filepath.Join(dir, name))
			content = string(read)
		}
		lines = append(lines, name+" "+(info.Mode()&^0o077).String()+" "+content)
		return nil
	}))
	return lines
}

func TestADirectoryGoesUpAndComesDownByItsPath(t *testing.T) {
	c, space := start(t)
	ctx, from, to := t.Context(), t.TempDir(), t.TempDir()+"/new"
	must(t, os.MkdirAll(from+"/d/empty", 0o755), os.WriteFile(from+"/d/表", []byte("#!"), 0o755),
		os.Symlink("d/表", from+"/link"))
	want := describeTree(t, from)
	must(t, os.Mkdir(from+"/left", 0o755), os.WriteFile(from+"/left/f", nil, 0o644), os.Symlink("/etc", from+"/out"))
	must(t, c.UploadDir(ctx, space.ID, from, "tree", client.UploadOptions{
		Exclude: func(name string) bool { return name == "left" },
	}))
	for _, options := range []client.DownloadOptions{{}, {Overwrite: true}} {
		skipped, err := c.DownloadDir(ctx, space.ID, "tree", to, options)
		if got := describeTree(t, to); err != nil || !slices.Equal(skipped, []string{"out"}) || !slices.Equal(got, want) {
			t.Errorf("got %q, skipped %q, %v", got, skipped, err)
		}
	}
	_, err := c.DownloadDir(ctx, space.ID, "tree", to, client.DownloadOptions{})
	wantCode(t, err, protocol.CodeValidation)

	_, err = c.Run(ctx, space.ID, shell("truncate -s 20M tree/sparse"))
	must(t, err)
	_, err = c.DownloadDir(ctx, space.ID, "tree", t.TempDir(), client.DownloadOptions{MaxBytes: 1 << 20})
	wantCode(t, err, protocol.CodeTooLarge)
	_, err = c.Run(ctx, space.ID, shell("chmod 0 tree/sparse"))
	must(t, err)
	to = t.TempDir()
	_, err = c.DownloadDir(ctx, space.ID, "tree", to, client.DownloadOptions{})
	wantCode(t, err, protocol.CodeForbidden)
	if got := describeTree(t, to); !slices.Equal(got, want) {
		t.Errorf("beside the file that was kept back, got %q", got)
	}
}

func TestAHostileArchiveChangesNothingOutsideItsDirectory(t *testing.T) {
	link := func(name, target string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
	}
	for name, c := range map[string]struct {
		entries []tar.Header
		refused bool
	}{
		"a name that climbs":     {[]tar.Header{{Name: "a/../../secret"}}, true},
		"through its own link":   {[]tar.Header{link("here", "."), link("here/up", "..")}, true},
		"a link by a link":       {[]tar.Header{link("here", "."), link("up", "here/..")}, false},
		"through an old link":    {[]tar.Header{{Name: "old-dir/secret"}}, true},
		"over old links":         {[]tar.Header{{Name: "old-link"}, {Name: "old-hard"}}, false},
		"a hard link":            {[]tar.Header{{Name: "up", Typeflag: tar.TypeLink, Linkname: "../secret"}}, false},
		"a set-id file, a FIFO":  {[]tar.Header{{Name: "up", Mode: 0o6755}, {Name: "f", Typeflag: tar.TypeFifo}}, false},
		"a link for a directory": {[]tar.Header{{Name: "up/f"}, link("up", ".")}, true},
	} {
		t.Run(name, func(t *testing.T) {
			var archive bytes.Buffer
			writer := tar.NewWriter(&archive)
			for _, entry := range c.entries {
				must(t, writer.WriteHeader(&entry))
			}
			must(t, writer.Close())
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/x-tar")
				_, _ = archive.WriteTo(w)
			}))
			defer server.Close()
			api, err := client.New(client.Options{BaseURL: server.URL, APIKey: "key"})
			outside := t.TempDir()
			dir := outside + "/in"
			must(t, err, os.Mkdir(dir, 0o755), os.WriteFile(outside+"/secret", []byte("safe"), 0o600),
				os.Symlink("..", dir+"/old-dir"), os.Symlink("../secret", dir+"/old-link"),
				os.Link(outside+"/secret", dir+"/old-hard"))

			_, err = api.DownloadDir(t.Context(), "spc_1", ".", dir, client.DownloadOptions{Overwrite: true})
			beside, _ := os.ReadDir(outside)
			if secret, _ := os.ReadFile(outside + "/secret"); string(secret) != "safe" || len(beside) != 2 ||
				(err != nil) != c.refused {
				t.Errorf("outside are %v, and the secret is %q: %v", beside, secret, err)
			}
			if _, err := os.Stat(dir + "/up/secret"); err == nil {
				t.Error("a link leads outside")
			}
			if info, err := os.Lstat(dir + "/up"); err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
				t.Errorf("a file has the mode %v", info.Mode())
			}
		})
	}
}
