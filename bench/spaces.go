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

var (
	nothing = probe{command: "true"}
	echo    = probe{"echo 1", "1\n"}
	uname   = probe{"uname", "Linux\n"}
)

func (p probe) in(ctx context.Context, spaces *client.Client, id string) error {
	run, err := spaces.Run(ctx, id, protocol.Message{Operations: []protocol.Operation{shell(p.command)}})
	if err != nil {
		return err
	}
	return checkPrinted(run, 1, p.want)
}

func shell(command string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpShell, Command: command}
}

// runScript returns the operations that write a Python program to a file and run it.
func runScript(source string) []protocol.Operation {
	return []protocol.Operation{
		{Type: protocol.OpCreateFile, Path: "main.py", Content: source}, shell("python3 main.py"),
	}
}

// checkPrinted fails unless a run succeeded with that many events, the last of which printed want.
func checkPrinted(run protocol.Run, events int, want string) error {
	if !run.Succeeded() || len(run.Events) != events || run.Events[events-1].Stdout != want {
		return fmt.Errorf("want a run that printed %q, got %+v", want, run)
	}
	return nil
}

// posting returns work that runs operations in a fresh space. The last must print want.
func posting(spaces *client.Client, want string, operations ...protocol.Operation) func(context.Context) error {
	var message protocol.OneShot
	message.Operations = operations
	return func(ctx context.Context) error {
		run, err := spaces.RunOnce(ctx, message)
		if err != nil {
			return err
		}
		return checkPrinted(run, len(operations), want)
	}
}

// creating returns a contender that makes a space and runs a first command in it.
func creating(name string, spaces *client.Client, image string, first probe, goal float64) contender {
	return creatingWith(name, spaces, protocol.SpaceOptions{Image: image}, first, goal)
}

func creatingWith(
	name string, spaces *client.Client, options protocol.SpaceOptions, first probe, goal float64,
) contender {
	var made protocol.Space
	return contender{
		name: name, goal: goal,
		work: func(ctx context.Context) (err error) {
			if made, err = spaces.CreateSpace(ctx, options); err != nil {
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
