package main

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed jupyter_peer.py
var jupyterPeer string

const warmCell, warmValue = "6 * 7", "42"

// kernelCell sends a cell to a kernel that is running, over HTTP and through jupyter_client.
func kernelCell(ctx context.Context, r *rig) error {
	pythons := []string{r.python.Executable, "/usr/bin/python3"}
	i := slices.IndexFunc(pythons, func(python string) bool {
		return r.python.command(ctx, python, "-c", "import ipykernel, jupyter_client").Run() == nil
	})
	if i < 0 {
		return skipped("needs ipykernel and jupyter_client, for python3 or /usr/bin/python3")
	}
	fmt.Fprintf(r.out, "%s in a running ipykernel of %s\n", warmCell, pythons[i])
	var options protocol.SpaceOptions
	if i > 0 {
		options.Env = map[string]string{"PATH": filepath.Dir(pythons[i])}
	}
	return withJupyter(r.python.command(ctx, pythons[i], "-c", jupyterPeer), func(peer contender) error {
		return r.withServer(ctx, func(spaces *client.Client) error {
			space, err := spaces.CreateSpace(ctx, options)
			if err != nil {
				return err
			}
			message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: warmCell}}}
			ours := contender{name: "a code operation", goal: 1.5, work: func(ctx context.Context) error {
				run, err := spaces.Run(ctx, space.ID, message)
				if err == nil && !gaveWarmValue(run) {
					err = fmt.Errorf("want %s from ipykernel, got %+v", warmValue, run)
				}
				return err
			}}
			err = r.compare(ctx, schedule{rounds: 50, callsPerTurn: 10}, []contender{peer, ours})
			return errors.Join(err, spaces.DestroySpace(ctx, space.ID))
		})
	})
}

func gaveWarmValue(run protocol.Run) bool {
	if !run.Succeeded() || len(run.Events) != 1 {
		return false
	}
	event := run.Events[0]
	return event.Kernel == "ipykernel" && len(event.Results) == 1 && event.Results[0]["text/plain"] == warmValue
}

// withJupyter runs jupyter_peer.py for as long as use takes.
func withJupyter(peer *exec.Cmd, use func(contender) error) error {
	var stderr bytes.Buffer
	peer.Stderr, peer.Cancel = &stderr, nil // it ends its kernel when its input closes
	cells, err := peer.StdinPipe()
	if err != nil {
		return err
	}
	stdout, err := peer.StdoutPipe()
	if err != nil {
		return err
	}
	if err := peer.Start(); err != nil {
		return err
	}
	values := bufio.NewReader(stdout)
	err = use(contender{name: "jupyter_client", work: func(context.Context) error {
		if _, err := fmt.Fprintln(cells, warmCell); err != nil {
			return err
		}
		value, err := values.ReadString('\n')
		if err == nil && value != warmValue+"\n" {
			err = fmt.Errorf("got %q, want %s", value, warmValue)
		}
		return err
	}})
	if failed := errors.Join(cells.Close(), peer.Wait()); failed != nil {
		err = errors.Join(err, fmt.Errorf("jupyter_client: %w\n%s", failed, &stderr))
	}
	return err
}
