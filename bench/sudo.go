package main

import (
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

func sudoStart(ctx context.Context, r *rig) error {
	archive, err := rootFilesystem()
	if err != nil {
		return err
	}
	for _, pool := range []struct {
		name  string
		flags []string
	}{{"with the default pool", nil}, {"with no pool", []string{noPool}}} {
		err := r.withServerIn(ctx, pool.flags, func(s server) error {
			_, err := output(r.command(ctx, "image", "import", "--data-dir", s.dataDir, archive, "debian"))
			for _, image := range []string{"host", "debian"} {
				if err != nil {
					break
				}
				r.printf("create a native space on %s and run a first command, %s", image, pool.name)
				err = r.compare(ctx, nativeStarts, []contender{
					creating("plain", s.Client, image, echo, 0),
					creatingWith("sudo", s.Client, protocol.SpaceOptions{Image: image, Sudo: true}, echo, 1.5),
				})
			}
			return err
		})
		if protocol.CodeOf(err) == protocol.CodeNotSupported {
			return skipped(err.Error())
		} else if err != nil {
			return err
		}
	}
	return nil
}
