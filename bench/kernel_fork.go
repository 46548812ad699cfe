package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// frameRows of the ten columns below take 100 MB in memory.
	frameRows  = 1_250_000
	writeFrame = `import numpy as np, pandas as pd
random = np.random.default_rng(0)
columns = {f"n{i}": random.integers(0, 1000, %[1]d) for i in range(5)}
columns.update({f"x{i}": random.normal(size=%[1]d).round(4) for i in range(5)})
frame = pd.DataFrame(columns)
frame.to_csv("frame.csv", index=False)
` + useFrame
	readFrame = "import pandas as pd\nframe = pd.read_csv('frame.csv')"
	useFrame  = "len(frame), int(frame.n0.sum()), round(frame.x0.mean(), 6)"
)

// kernelFork gets a second context with a data frame, by a fork and by running the first one's cell again.
func kernelFork(ctx context.Context, r *rig) error {
	pythons := []string{r.python.Executable, "/usr/bin/python3"}
	i := slices.IndexFunc(pythons, func(python string) bool {
		return r.python.command(ctx, python, "-c", "import pandas").Run() == nil
	})
	if i < 0 {
		return skipped("needs pandas, for python3 or /usr/bin/python3")
	}
	var options protocol.SpaceOptions
	if i > 0 {
		options.Env = map[string]string{"PATH": filepath.Dir(pythons[i])}
	}
	return r.withServer(ctx, func(spaces *client.Client) error {
		space, err := spaces.CreateSpace(ctx, options)
		if err != nil {
			return err
		}
		return errors.Join(compareContexts(ctx, r, spaces, space.ID), spaces.DestroySpace(ctx, space.ID))
	})
}

func compareContexts(ctx context.Context, r *rig, spaces *client.Client, id string) error {
	// run returns the last value of its cells.
	run := func(ctx context.Context, name string, cells ...string) (any, error) {
		var message protocol.Message
		for _, code := range cells {
			message.Operations = append(message.Operations,
				protocol.Operation{Type: protocol.OpCode, Context: name, Code: code, Timeout: 120_000})
		}
		run, err := spaces.Run(ctx, id, message)
		if err != nil {
			return nil, err
		}
		if !run.Succeeded() || len(run.Events[len(cells)-1].Results) != 1 {
			return nil, fmt.Errorf("a cell failed: %+v", run)
		}
		return run.Events[len(cells)-1].Results[0]["text/plain"], nil
	}
	rows := frameRows
	if r.quick {
		rows /= 100
	}
	want, err := run(ctx, "writer", fmt.Sprintf(writeFrame, rows))
	if err != nil {
		return err
	}
	if err := spaces.StopKernel(ctx, id, "writer"); err != nil {
		return err
	}
	size, err := run(ctx, "first", readFrame, "round(frame.memory_usage(deep=True).sum() / 1e6)")
	if err != nil {
		return err
	}
	fmt.Fprintf(r.out, "a second context with a data frame of %v MB from a CSV file, and a cell that uses it\n", size)

	use := func(ctx context.Context, cells ...string) error {
		got, err := run(ctx, "second", cells...)
		if err == nil && got != want {
			err = fmt.Errorf("got %v, want %v", got, want)
		}
		return err
	}
	stop := func(ctx context.Context) error { return spaces.StopKernel(ctx, id, "second") }
	again := contender{name: "its cell run again", after: stop, work: func(ctx context.Context) error {
		return use(ctx, readFrame, useFrame)
	}}
	forked := contender{name: "a fork", goal: 0.1, after: stop, work: func(ctx context.Context) error {
		if _, err := spaces.ForkKernel(ctx, id, "first", "second"); err != nil {
			return err
		}
		return use(ctx, useFrame)
	}}
	return r.compare(ctx, schedule{rounds: 15, callsPerTurn: 1, warmUp: true}, []contender{again, forked})
}
