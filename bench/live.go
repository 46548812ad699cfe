package main

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/client"
)

// liveCommand sets the default backend against Docker, where docker-command has both on Docker.
func liveCommand(ctx context.Context, r *rig) error {
	return r.withDockerImage(ctx, func(image string) error {
		return r.withContainer(ctx, image, func(container string) error {
			dockerExec := func(ctx context.Context, argv ...string) ([]byte, error) {
				stdout, err := r.docker(ctx, append([]string{"exec", container}, argv...)...)
				return []byte(stdout), err
			}
			peers := contendersOf([]peer{{"docker exec", dockerExec}}, printing(uname.want, uname.command))
			return r.withServer(ctx, func(spaces *client.Client) error {
				r.printf("uname in a live space, and in a container that is running")
				return withSpace(ctx, spaces, func(id string) error {
					ours := contender{
						name: "a run over HTTP", goal: 0.05,
						work: func(ctx context.Context) error { return uname.in(ctx, spaces, id) },
					}
					return r.compare(ctx, schedule{
						rounds: 20, callsPerTurn: 10, pause: 100 * time.Millisecond,
					}, append(peers, ours))
				})
			})
		})
	})
}
