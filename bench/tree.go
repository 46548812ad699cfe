package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing/fstest"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// treeGoal is the highest acceptable ratio to moving one archive, with tar run at the other end.
const treeGoal = 2

// A tree is a directory of small files on this machine, and the same as an archive.
type tree struct {
	dir     string
	archive []byte
	files   int
	size    int64
}

func treeTransfer(ctx context.Context, r *rig) error {
	t, err := r.newTree()
	if err != nil {
		return err
	}
	plan := schedule{rounds: 9, callsPerTurn: 1, pause: 100 * time.Millisecond}
	err = r.withServer(ctx, func(spaces *client.Client) error {
		r.printf("%d files of %d kB in all, up over HTTP", t.files, t.size/1000)
		if err := r.compare(ctx, plan, t.uploads(spaces)); err != nil {
			return err
		}
		r.printf("\nand down")
		return withSpace(ctx, spaces, func(id string) error {
			if err := spaces.WriteTar(ctx, id, "tree", bytes.NewReader(t.archive)); err != nil {
				return err
			}
			return r.compare(ctx, plan, t.downloads(spaces, id))
		})
	})
	if err != nil {
		return err
	}
	r.printf("\nup from a local directory, as a whole `spaces exec`")
	if err := r.compare(ctx, plan, t.copiesIn(r)); err != nil {
		return err
	}
	r.printf("\nand down to one, after `tar x` has made the files in the space")
	return r.compare(ctx, plan, t.copiesOut(r))
}

func (r *rig) newTree() (tree, error) {
	t := tree{dir: filepath.Join(r.dir, "tree"), files: 5000}
	if r.quick {
		t.files = 100
	}
	files := make(fstest.MapFS)
	for i := range t.files {
		content := bytes.Repeat([]byte("a line of a file.\n"), 1+i%100)
		files[fmt.Sprintf("package%d/module%d/file%d.txt", i/500, i/50, i)] = &fstest.MapFile{Data: content}
		t.size += int64(len(content))
	}
	if err := os.CopyFS(t.dir, files); err != nil {
		return t, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(os.DirFS(t.dir)), writer.Close()); err != nil {
		return t, err
	}
	t.archive = archive.Bytes()
	return t, os.WriteFile(t.dir+".tar", t.archive, 0o644)
}

func (t tree) check(files int, size int64) error {
	if files != t.files || size != t.size {
		return fmt.Errorf("want %d files of %d bytes, got %d of %d", t.files, t.size, files, size)
	}
	return nil
}

// uploads each get a new space, since ext4 is slow to reuse the inodes of files that were just deleted.
func (t tree) uploads(spaces *client.Client) []contender {
	var id string
	create := func(ctx context.Context) error {
		made, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{})
		if err != nil {
			return err
		}
		id = made.ID
		return echo.in(ctx, spaces, id)
	}
	check := func(ctx context.Context) error {
		whole := probe{
			"find tree -type f | wc -l; find tree -type f -exec cat {} + | wc -c",
			fmt.Sprintf("%d\n%d\n", t.files, t.size),
		}
		return errors.Join(whole.in(ctx, spaces, id), spaces.DestroySpace(ctx, id))
	}
	return []contender{
		{name: "one archive and `tar x`", before: create, after: check, work: func(ctx context.Context) error {
			if err := spaces.WriteFile(ctx, id, "tree.tar", bytes.NewReader(t.archive)); err != nil {
				return err
			}
			return probe{command: "mkdir tree && tar xf tree.tar -C tree"}.in(ctx, spaces, id)
		}},
		{name: "PUT of a directory", goal: treeGoal, before: create,
			after: check, work: func(ctx context.Context) error {
				return spaces.WriteTar(ctx, id, "tree", bytes.NewReader(t.archive))
			}},
	}
}

func (t tree) downloads(spaces *client.Client, id string) []contender {
	var received bytes.Buffer
	receive := func(body io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = received.ReadFrom(body)
		return err
	}
	check := func(ctx context.Context) error {
		defer received.Reset()
		files, size := 0, int64(0)
		for archive := tar.NewReader(&received); ; {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return errors.Join(t.check(files, size), probe{command: "rm -f tree.tar"}.in(ctx, spaces, id))
			}
			if err != nil {
				return err
			}
			if header.Typeflag == tar.TypeReg {
				files, size = files+1, size+header.Size
			}
		}
	}
	return []contender{
		{name: "`tar c` and one archive", after: check, work: func(ctx context.Context) error {
			if err := (probe{command: "tar cf tree.tar -C tree ."}).in(ctx, spaces, id); err != nil {
				return err
			}
			return receive(spaces.ReadFile(ctx, id, "tree.tar"))
		}},
		{name: "GET of a directory", goal: treeGoal, after: check, work: func(ctx context.Context) error {
			return receive(spaces.ReadTar(ctx, id, "tree"))
		}},
	}
}

func (t tree) copiesIn(r *rig) []contender {
	count := func(ctx context.Context, source, script string) error {
		printed, err := output(
			r.command(ctx, "exec", "--copy", source, "--", "sh", "-c", script+"find tree -type f | wc -l"))
		if err == nil && string(printed) != fmt.Sprintln(t.files) {
			err = fmt.Errorf("want %d files, got %q", t.files, printed)
		}
		return err
	}
	return []contender{
		{name: "`tar c`, one archive and `tar x`", work: func(ctx context.Context) error {
			_, err := output(exec.CommandContext(ctx, "tar", "cf",
				filepath.Join(r.dir, "packed.tar"), "-C", r.dir, "tree"))
			if err != nil {
				return err
			}
			return count(ctx, "packed.tar", "tar xf packed.tar && ")
		}, after: func(context.Context) error { return os.Remove(filepath.Join(r.dir, "packed.tar")) }},
		{name: "--copy", goal: treeGoal, work: func(ctx context.Context) error { return count(ctx, "tree", "") }},
	}
}

func (t tree) copiesOut(r *rig) []contender {
	var out string
	create := func(context.Context) (err error) {
		out, err = os.MkdirTemp(r.dir, "out-")
		return err
	}
	fetch := func(ctx context.Context, script string) error {
		_, err := output(r.command(ctx, "exec", "--copy", "tree.tar:/tmp/", "--out", out, "--", "sh", "-c", script))
		return err
	}
	check := func(context.Context) error {
		files, size := 0, int64(0)
		err := filepath.Walk(out, func(name string, info fs.FileInfo, err error) error {
			if err == nil && filepath.Ext(name) == ".txt" {
				files, size = files+1, size+info.Size()
			}
			return err
		})
		return errors.Join(err, t.check(files, size))
	}
	return []contender{
		{name: "`tar c`, one archive and `tar x`", before: create, after: check, work: func(ctx context.Context) error {
			if err := fetch(ctx,
				"mkdir /tmp/tree && tar xf /tmp/tree.tar -C /tmp/tree && tar cf tree.tar -C /tmp/tree ."); err != nil {
				return err
			}
			_, err := output(exec.CommandContext(ctx, "tar", "xf", filepath.Join(out, "tree.tar"), "-C", out))
			return err
		}},
		{name: "--out", goal: treeGoal, before: create, after: check, work: func(ctx context.Context) error {
			return fetch(ctx, "tar xf /tmp/tree.tar")
		}},
	}
}
