package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/agent-spaces/spaces/client"
)

// noPool makes every contender start its sandbox, since only the default image's stand ready.
const noPool = "--pool-size=0"

var nativeStarts = schedule{rounds: 100, callsPerTurn: 1, pause: 50 * time.Millisecond}

func rootFilesystem() (string, error) {
	if path := os.Getenv("SPACES_TEST_ROOTFS"); path != "" {
		return path, nil
	}
	return "", skipped("needs a root filesystem archive in SPACES_TEST_ROOTFS, which make bench provides")
}

func imageStart(ctx context.Context, r *rig) error {
	archive, err := rootFilesystem()
	if err != nil {
		return err
	}
	r.printf("create a native space and run a first command, with no pool")
	return r.withServerIn(ctx, []string{noPool}, func(s server) error {
		spaces, dataDir := s.Client, s.dataDir
		if _, err := output(r.command(ctx, "image", "import", "--data-dir", dataDir, archive, "debian")); err != nil {
			return err
		}
		return r.compare(ctx, nativeStarts, []contender{
			creating("host", spaces, "host", echo, 0), creating("OCI image", spaces, "debian", echo, 1.3),
		})
	})
}

func snapshotStart(ctx context.Context, r *rig) error {
	r.printf("create a native space and run a first command, with no pool")
	return r.withServer(ctx, func(spaces *client.Client) error {
		return compareSnapshotStart(ctx, r, spaces, nativeStarts)
	}, noPool)
}

func compareSnapshotStart(ctx context.Context, r *rig, spaces *client.Client, plan schedule) error {
	const name, measure = "prepared", "cat big 2>/dev/null | head -c 1 | wc -c"
	err := withSpace(ctx, spaces, func(id string) error {
		err := probe{"head -c 200000000 /dev/urandom >big && stat -c %s big", "200000000\n"}.in(ctx, spaces, id)
		if err == nil {
			_, err = spaces.SnapshotSpace(ctx, id, name)
		}
		return err
	})
	if err != nil {
		return err
	}
	err = r.compare(ctx, plan, []contender{
		creating("empty", spaces, "", probe{measure, "0\n"}, 0),
		creating("200 MB snapshot", spaces, name, probe{measure, "1\n"}, 2),
	})
	return errors.Join(err, spaces.RemoveImage(context.WithoutCancel(ctx), name))
}
