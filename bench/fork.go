package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

var laterForks = schedule{rounds: 9, callsPerTurn: 1, pause: 200 * time.Millisecond}

// A workspace is directories of equal files.
type workspace struct{ dirs, filesEach, fileSize int }

// script writes it in the working directory.
func (w workspace) script() string {
	return fmt.Sprintf("for d in $(seq %d); do mkdir $d && head -c %d /dev/urandom | split -b %d - $d/ || exit; done",
		w.dirs, w.filesEach*w.fileSize, w.fileSize)
}

func laterFork(ctx context.Context, r *rig) error {
	workspaces := []workspace{{1, 5, 100_000_000}, {1000, 25, 20_000}}
	if r.quick {
		workspaces = []workspace{{2, 5, 20_000}}
	}
	return r.withServerIn(ctx, nil, func(s server) error {
		users := []protocol.SpaceOptions{{User: protocol.UserAgent}}
		if archive, err := rootFilesystem(); err != nil || os.Geteuid() != 0 {
			r.printf("a root space is left out: it needs root, and a root filesystem archive in SPACES_TEST_ROOTFS")
		} else if _, err := output(
			r.command(ctx, "image", "import", "--data-dir", s.dataDir, archive, "debian")); err != nil {
			return err
		} else {
			users = append(users, protocol.SpaceOptions{User: protocol.UserRoot, Image: "debian"})
		}
		for _, w := range workspaces {
			r.printf("a later fork after one small change, of %d files of %d kB", w.dirs*w.filesEach, w.fileSize/1000)
			if err := compareForks(ctx, r, s.Client, w, users); err != nil {
				return err
			}
		}
		return nil
	})
}

func compareForks(
	ctx context.Context, r *rig, spaces *client.Client, w workspace, users []protocol.SpaceOptions,
) (err error) {
	bare, err := os.MkdirTemp(r.dir, "workspace-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(bare)) }()
	write := exec.CommandContext(ctx, "sh", "-c", w.script())
	write.Dir = bare
	if _, err := output(write); err != nil {
		return err
	}
	copied := filepath.Join(r.dir, "copied")
	contenders := []contender{{
		name: "cp -a",
		work: func(ctx context.Context) error {
			_, err := output(exec.CommandContext(ctx, "cp", "-a", bare, copied))
			return err
		},
		after: func(context.Context) error { return os.RemoveAll(copied) },
	}}
	for _, options := range users {
		source, createErr := spaces.CreateSpace(ctx, options)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, spaces.DestroySpace(context.WithoutCancel(ctx), source.ID)) }()
		if err := (probe{w.script(), ""}).in(ctx, spaces, source.ID); err != nil {
			return err
		}
		contenders = append(contenders, forking("fork as "+string(options.User), spaces, source.ID, w))
	}
	return r.compare(ctx, laterForks, contenders)
}

// forking returns a contender that forks a space. The fork before it has been destroyed by then.
func forking(name string, spaces *client.Client, source string, w workspace) contender {
	var fork protocol.Space
	var change string
	return contender{
		name: name, goal: 0.25,
		before: func(ctx context.Context) error {
			change = rand.Text()
			return probe{"echo " + change + " >1/note", ""}.in(ctx, spaces, source)
		},
		work: func(ctx context.Context) (err error) {
			fork, err = spaces.ForkSpace(ctx, source, protocol.ForkOptions{})
			return err
		},
		after: func(ctx context.Context) error {
			look := probe{
				fmt.Sprintf("cat 1/note; find . -type f -size %dc | wc -l", w.fileSize),
				fmt.Sprintf("%s\n%d\n", change, w.dirs*w.filesEach),
			}
			return errors.Join(look.in(ctx, spaces, fork.ID), spaces.DestroySpace(ctx, fork.ID))
		},
	}
}
