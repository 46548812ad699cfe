package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed build/Dockerfile
var benchDockerfile []byte

const projectFiles = 500

// imageBuild times whole commands, each of which makes an image of the same directory.
func imageBuild(ctx context.Context, r *rig) error {
	return r.withDockerImage(ctx, func(base string) (err error) {
		if _, err := output(r.command(ctx, "exec", "--sudo", "--", "true")); err != nil {
			return skipped("needs root, or a range in /etc/subuid")
		}
		client, err := findBuildKitClient(ctx, r.dockerHost)
		if err != nil {
			return err
		}
		archive, _ := rootFilesystem() // Docker's image is made of it
		if _, err := output(r.command(ctx, "image", "import", archive, base)); err != nil {
			return err
		}
		dir, err := writeBuildContext(r.dir)
		if err != nil {
			return err
		}
		b := buildRace{rig: r, client: client, dir: dir, base: base, tag: base + "-built"}
		defer func() { err = errors.Join(err, b.removeDockerImages()) }()
		for _, cold := range []bool{true, false} {
			r.printf("build a Dockerfile of two stages with %d files, %s", projectFiles,
				map[bool]string{true: "with --no-cache", false: "with every step cached"}[cold])
			plan := schedule{rounds: 7, callsPerTurn: 1, pause: time.Second}
			err := r.compare(ctx, plan, []contender{
				b.withDocker("docker build, BuildKit", "1", cold), b.withDocker("docker build, classic", "0", cold),
				b.withSpaces(cold),
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// findBuildKitClient returns the first docker on PATH that can use BuildKit. Newer ones need the plugin buildx.
func findBuildKitClient(ctx context.Context, host string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		probe := exec.CommandContext(ctx, filepath.Join(dir, "docker"), "--host", host, "build", "--help")
		probe.Env = append(os.Environ(), "DOCKER_BUILDKIT=1")
		if probe.Run() == nil {
			return probe.Path, nil
		}
	}
	return "", skipped("needs a docker that can use BuildKit")
}

func writeBuildContext(parent string) (dir string, err error) {
	dir = filepath.Join(parent, "context")
	for i := range projectFiles {
		file := filepath.Join(dir, "project", fmt.Sprint("package", i/25), fmt.Sprint("module", i, ".py"))
		text := strings.Repeat(fmt.Sprintf("def f(x):\n    return x + %d\n", i), 50)
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644))
		if err != nil {
			return "", err
		}
	}
	return dir, os.WriteFile(filepath.Join(dir, "Dockerfile"), benchDockerfile, 0o644)
}

type buildRace struct {
	*rig
	client, dir, base, tag string
	// round is built into each cold image, which shows that it is new.
	round int
}

// contender runs the command that build returns, and then has run look inside the image.
func (b *buildRace) contender(name string, cold bool, build, run func(context.Context, ...string) *exec.Cmd) contender {
	var round string
	return contender{name: name, work: func(ctx context.Context) error {
		args := []string{"-t", b.tag, "--build-arg", "BASE=" + b.base, b.dir}
		if cold {
			b.round++
			round, args = strconv.Itoa(b.round), append(args, "--no-cache")
		}
		_, err := output(build(ctx, append(args, "--build-arg", "ROUND="+round)...))
		return err
	}, after: func(ctx context.Context) error {
		got, err := output(run(ctx, "sh", "-c",
			`echo $(whoami) $PWD $(cat ~/round) $(find . -name '*.pyc' | wc -l) $(ls /opt/tools)`))
		want := strings.Join(strings.Fields(fmt.Sprint("app /testbed ", round, " ", projectFiles, " json")), " ") + "\n"
		if err == nil && string(got) != want {
			err = fmt.Errorf("the image says %q, want %q", got, want)
		}
		return err
	}}
}

func (b *buildRace) withSpaces(cold bool) contender {
	c := b.contender("spaces image build", cold, func(ctx context.Context, args ...string) *exec.Cmd {
		return b.command(ctx, append([]string{"image", "build"}, args...)...)
	}, func(ctx context.Context, argv ...string) *exec.Cmd {
		return b.command(ctx, append([]string{"exec", "--image", b.tag, "--"}, argv...)...)
	})
	c.goal = 1
	return c
}

func (b *buildRace) withDocker(name, buildKit string, cold bool) contender {
	docker := func(ctx context.Context, args ...string) *exec.Cmd {
		command := exec.CommandContext(ctx, b.client, append([]string{"--host", b.dockerHost}, args...)...)
		command.Env = append(os.Environ(), "DOCKER_BUILDKIT="+buildKit)
		return command
	}
	return b.contender(name, cold, func(ctx context.Context, args ...string) *exec.Cmd {
		return docker(ctx, append([]string{"build", "--network=none"}, args...)...)
	}, func(ctx context.Context, argv ...string) *exec.Cmd {
		return docker(ctx, append([]string{"run", "--rm", "--network=none", b.tag}, argv...)...)
	})
}

// removeDockerImages removes what the builds left in the engine, with the layers below.
func (b *buildRace) removeDockerImages() error {
	ctx := context.Background()
	_, _ = b.docker(ctx, "rmi", b.tag) // no build may have ended
	_, err := b.docker(ctx, "image", "prune", "--force", "--filter", "label=spaces-bench="+b.base)
	return err
}
