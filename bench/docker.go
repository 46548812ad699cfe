package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
)

// dockerStarts pauses for as long as the engine may need to start one container and remove another.
var dockerStarts = schedule{rounds: 10, callsPerTurn: 1, pause: time.Second}

// withDockerServer runs a server on the Docker backend, with a default image that the peers use too.
func (r *rig) withDockerServer(
	ctx context.Context, use func(spaces *client.Client, image string) error, flags ...string,
) error {
	return r.withDockerImage(ctx, func(image string) error {
		return r.withServer(ctx, func(spaces *client.Client) error { return use(spaces, image) },
			append(flags, "--backend=docker", "--image="+image)...)
	})
}

// withDockerImage hands use an image of the root filesystem, which stays in the engine until the rig closes.
func (r *rig) withDockerImage(ctx context.Context, use func(image string) error) error {
	if _, err := exec.LookPath("docker"); err != nil || r.dockerHost == "" {
		return skipped("needs docker on PATH and an engine in SPACES_TEST_DOCKER_HOST, which make bench provides")
	}
	if r.dockerImage != "" {
		return use(r.dockerImage)
	}
	archive, err := rootFilesystem()
	if err != nil {
		return err
	}
	image := fmt.Sprint("spaces-bench:", os.Getpid())
	if _, err := output(r.command(ctx, "image", "import", "--backend=docker", archive, image)); err != nil {
		return err
	}
	r.dockerImage = image
	return use(image)
}

func (r *rig) docker(ctx context.Context, args ...string) (string, error) {
	stdout, err := output(exec.CommandContext(ctx, "docker", append([]string{"--host", r.dockerHost}, args...)...))
	return string(stdout), err
}

// dockerPeer returns a contender that has the docker command run what a space does.
func (r *rig) dockerPeer(name string, args ...string) contender {
	args = append(args, "bash", "-c", echo.command)
	return contender{name: name, work: func(ctx context.Context) error {
		stdout, err := r.docker(ctx, args...)
		if err == nil && stdout != echo.want {
			err = fmt.Errorf("printed %q, want %q", stdout, echo.want)
		}
		return err
	}}
}

// withContainer keeps one running for as long as use takes.
func (r *rig) withContainer(ctx context.Context, image string, use func(id string) error) error {
	id, err := r.docker(ctx, "run", "--detach", "--network=none", image, "sleep", "600")
	if err != nil {
		return err
	}
	err = use(strings.TrimSpace(id))
	_, notRemoved := r.docker(context.WithoutCancel(ctx), "rm", "--force", strings.TrimSpace(id))
	return errors.Join(err, notRemoved)
}

func dockerCommand(ctx context.Context, r *rig) error {
	return r.withDockerServer(ctx, func(spaces *client.Client, image string) error {
		r.printf("echo in a container that is running")
		return r.withContainer(ctx, image, func(peer string) error {
			return withSpace(ctx, spaces, func(id string) error {
				return r.compare(ctx, schedule{
					rounds: 10, callsPerTurn: 10, pause: 100 * time.Millisecond,
				}, []contender{
					r.dockerPeer("docker exec", "exec", peer),
					{
						name: "a run in a space", goal: 0.1,
						work: func(ctx context.Context) error { return echo.in(ctx, spaces, id) },
					},
				})
			})
		})
	}, noPool)
}

func dockerLifecycle(ctx context.Context, r *rig) error {
	return r.withDockerServer(ctx, func(spaces *client.Client, image string) error {
		r.printf("echo in a new container, a second between calls")
		return r.compare(ctx, dockerStarts, []contender{
			r.dockerPeer("docker run --rm", "run", "--rm", "--network=none", image),
			creating("create and first run", spaces, "", echo, 0.2),
			destroying("destroy", spaces, 0.2),
		})
	})
}

func dockerSnapshotStart(ctx context.Context, r *rig) error {
	return r.withDockerServer(ctx, func(spaces *client.Client, _ string) error {
		r.printf("create a space on Docker and run a first command, with no pool")
		return compareSnapshotStart(ctx, r, spaces, dockerStarts)
	}, noPool)
}
