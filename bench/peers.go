package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
)

const needsBubblewrap = skipped("needs bwrap on PATH")

// A launcher runs a program to its end, and returns its stdout. Several calls may run at once.
type launcher func(ctx context.Context, argv ...string) ([]byte, error)

// A peer is a way to run a program without a space.
type peer struct {
	name   string
	launch launcher
}

// findPeers lists those that work here, bare first and then bubblewrap, and says why any is left out.
func (r *rig) findPeers(ctx context.Context) {
	r.peers = []peer{{"bare", r.python.under()}}
	if bwrap, err := exec.LookPath("bwrap"); err != nil {
		r.printf("bubblewrap is left out: it %s", needsBubblewrap)
	} else {
		wrapper := []string{
			bwrap, "--unshare-all", "--die-with-parent", "--new-session",
			"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp",
		}
		for _, path := range r.python.systemPaths() {
			wrapper = append(wrapper, "--ro-bind", path, path)
		}
		r.bubblewrap = r.python.under(append(wrapper, "--bind", r.python.dir, r.python.dir, "--")...)
		r.peers = append(r.peers, peer{"bubblewrap", r.bubblewrap})
	}
	var err error
	if r.sandlock, err = startSandlock(ctx, r.python); err != nil {
		r.printf("Sandlock is left out: %v", err)
	} else {
		r.peers = append(r.peers, peer{"Sandlock", r.sandlock.launch})
	}
}

// under returns a launcher that puts wrapper at the start of each command line.
func (p python) under(wrapper ...string) launcher {
	return func(ctx context.Context, argv ...string) ([]byte, error) {
		argv = slices.Concat(wrapper, argv)
		return output(p.command(ctx, argv[0], argv[1:]...))
	}
}

// contendersOf returns a contender for each peer, which does work with that peer's launcher.
func contendersOf(peers []peer, work func(context.Context, launcher) error) (contenders []contender) {
	for _, p := range peers {
		contenders = append(contenders, contender{
			name: p.name, work: func(ctx context.Context) error { return work(ctx, p.launch) },
		})
	}
	return contenders
}

// printing returns work that runs one program, which must print want.
func printing(want string, argv ...string) func(context.Context, launcher) error {
	return func(ctx context.Context, launch launcher) error {
		stdout, err := launch(ctx, argv...)
		if err == nil && string(stdout) != want {
			err = fmt.Errorf("printed %q, want %q", stdout, want)
		}
		return err
	}
}
