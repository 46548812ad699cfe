package stress

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/protocol"
)

// afterPowerFailure serves a copy of the disk's image, which has only what the filesystem has written to its device.
func (d *smallDisk) afterPowerFailure(image, name string, check func(*smallDisk)) {
	d.t.Run(name, func(t *testing.T) {
		copied := filepath.Join(t.TempDir(), "image")
		d.server.Signal(syscall.SIGSTOP)
		system(t, "cp", "--sparse=always", image, copied)
		d.server.Signal(syscall.SIGCONT)
		check(serveOn(t, copied, d.server.Adjust))
	})
}

func (d *smallDisk) shows(id, command, want string) {
	d.t.Helper()
	if got := d.prints(id, command); got != want {
		d.t.Errorf("%s printed %q, not %q", command, got, want)
	}
}

// asOrdinaryUser runs copies of the programs, since the checkout may be closed to that user.
func asOrdinaryUser(t *testing.T) func(*exec.Cmd) {
	dir, err := os.MkdirTemp("", "spaces-user-")
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	system(t, "install", buildtest.Spaces(t), buildtest.Guest(t), dir)
	return func(server *exec.Cmd) {
		server.Path, server.Dir = filepath.Join(dir, "spaces"), dir
		server.Args = append(server.Args, "--guest-path", filepath.Join(dir, "spaces-guest"))
		server.Env = append(server.Env, "PATH=/usr/bin:/bin", "HOME="+dir, "XDG_CONFIG_HOME="+dir)
		server.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4321, Gid: 4321}}
	}
}

func filesOf(count int, content, prefix string) *bytes.Buffer {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for i := range count {
		_ = writer.WriteHeader(&tar.Header{
			Name: fmt.Sprint(prefix, i%3, "/", i), Mode: 0o644, Size: int64(len(content)),
		})
		_, _ = writer.Write([]byte(content))
	}
	_ = writer.Close()
	return &archive
}

func TestFaultAPowerFailureLosesNothingThatWasAcknowledged(t *testing.T) {
	t.Run("OnLoopDisks", func(t *testing.T) { failPowerAtEachStep(t, newDisk(t, "2G", 8192), nil) })
	t.Run("AsAnOrdinaryUser", func(t *testing.T) { failPowerAtEachStep(t, newDisk(t, "2G", 8192), asOrdinaryUser(t)) })
}

func failPowerAtEachStep(t *testing.T, image string, adjust func(*exec.Cmd)) {
	d, ctx := serveOn(t, image, adjust), t.Context()
	id := d.create()
	d.afterPowerFailure(image, "ANewSpace", func(after *smallDisk) { after.shows(id, "whoami; ls", "agent\n") })

	for _, content := range []string{"first\n", "second\n"} {
		d.must(d.api.WriteFile(ctx, id, "dir/file", strings.NewReader(content)))
		d.afterPowerFailure(image, "AnUpload", func(after *smallDisk) { after.shows(id, "cat dir/file", content) })
	}
	for _, count := range []int{4, 100} {
		content := fmt.Sprintln(count)
		d.must(d.api.WriteTar(ctx, id, "tree", filesOf(count, content, "")))
		if count > 16 {
			// That commits the journal, with the names, and writes no other file's data.
			d.prints(id, "touch other; sync other")
		}
		d.afterPowerFailure(image, "ADirectory", func(after *smallDisk) {
			after.shows(id, "cat tree/*/*", strings.Repeat(content, count))
		})
	}

	_, err := d.api.UpdateSpace(ctx, id, protocol.SpaceUpdate{Limits: protocol.Limits{DiskMB: 256}})
	d.must(err)
	d.afterPowerFailure(image, "AResize", func(after *smallDisk) { after.shows(id, "cat dir/file", "second\n") })

	_, err = d.api.SnapshotSpace(ctx, id, "saved")
	d.must(err)
	d.afterPowerFailure(image, "ASnapshot", func(after *smallDisk) {
		made, err := after.api.CreateSpace(ctx, protocol.SpaceOptions{Image: "saved"})
		after.must(err)
		after.shows(made.ID, "cat dir/file", "second\n")
	})

	fork, err := d.api.ForkSpace(ctx, id, protocol.ForkOptions{})
	d.must(err)
	restored, err := d.api.CreateSpace(ctx, protocol.SpaceOptions{Image: "saved"})
	d.must(err)
	for _, each := range []string{id, fork.ID, restored.ID} {
		d.prints(each, "echo "+each+" >>dir/file; sync dir/file dir")
		d.afterPowerFailure(image, "WhatAProgramHasSynced", func(after *smallDisk) {
			after.shows(each, "cat dir/file", "second\n"+each+"\n")
		})
	}

	if adjust == nil {
		rootfs := filepath.Join(t.TempDir(), "rootfs.tar")
		d.must(os.WriteFile(rootfs, filesOf(3, "of the image\n", "workspace/").Bytes(), 0o600))
		system(t, buildtest.Spaces(t), "image", "import", "--backend=native", "--guest-path",
			buildtest.Guest(t), "--data-dir", d.server.DataDir, rootfs, "small")
		made, err := d.api.CreateSpace(ctx, protocol.SpaceOptions{Image: "small"})
		d.must(err)
		d.afterPowerFailure(image, "ASpaceOnANewImage", func(after *smallDisk) {
			if got, err := fileText(ctx, after.api, made.ID, "1/1"); got != "of the image\n" {
				after.t.Errorf("got %q, %v", got, err)
			}
		})
	}

	records, err := store.Open(ctx, filepath.Join(d.server.DataDir, "spaces.db"))
	d.must(err)
	_, secret, err := records.CreateKey(ctx, "new", false)
	d.must(errors.Join(err, records.Close()))
	d.afterPowerFailure(image, "AKey", func(after *smallDisk) {
		keyed, err := client.New(client.Options{BaseURL: after.server.URL, APIKey: secret, RetryFor: -1})
		after.must(err)
		_, err = keyed.CreateSpace(ctx, protocol.SpaceOptions{})
		after.must(err)
	})

	d.must(d.api.DestroySpace(ctx, fork.ID))
	d.afterPowerFailure(image, "ADestroyedSpace", func(after *smallDisk) {
		if found, err := after.api.GetSpace(ctx, fork.ID); err != nil || found.Status != protocol.SpaceDestroyed {
			after.t.Errorf("got %+v, %v", found, err)
		}
	})
}
