package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// A probe is a shell command, with what it must print.
type probe struct{ command, want string }

var echo = probe{"echo 1", "1\n"}

func (p probe) in(ctx context.Context, spaces *client.Client, id string) error {
	run, err := spaces.Run(ctx, id, protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: p.command}}})
	if err == nil && (!run.Succeeded() || len(run.Events) != 1 || run.Events[0].Stdout != p.want) {
		err = fmt.Errorf("want a run that printed %q, got %+v", p.want, run)
	}
	return err
}

// creating returns a contender that makes a space and runs a first command in it.
func creating(name string, spaces *client.Client, image string, first probe, goal float64) contender {
	var made protocol.Space
	return contender{
		name: name, goal: goal,
		work: func(ctx context.Context) (err error) {
			if made, err = spaces.CreateSpace(ctx, protocol.SpaceOptions{Image: image}); err != nil {
				return err
			}
			return first.in(ctx, spaces, made.ID)
		},
		after: func(ctx context.Context) error { return spaces.DestroySpace(ctx, made.ID) },
	}
}

// destroying returns a contender that destroys a space that has run a command.
func destroying(name string, spaces *client.Client, goal float64) contender {
	whole := creating(name, spaces, "", echo, goal)
	return contender{name: name, goal: goal, before: whole.work, work: whole.after}
}

// withSpace keeps a space for as long as use takes.
func withSpace(ctx context.Context, spaces *client.Client, use func(id string) error) error {
	made, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{})
	if err != nil {
		return err
	}
	return errors.Join(use(made.ID), spaces.DestroySpace(context.WithoutCancel(ctx), made.ID))
}
