package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed libraries/*.py
var libraryScripts embed.FS

// A library has a short script in libraries/, which must print want.
type library struct{ name, want string }

var (
	pandas         = library{"pandas", "6\n"}
	otherLibraries = []library{
		{"numpy", "5\n"},
		{"scipy", "1.96\n"},
		{"matplotlib", "PNG\n"},
		{"sympy", "x**2 + 2*x + 1\n"},
		{"flask", "hello world\n"},
	}
)

func pandasScript(ctx context.Context, r *rig) error {
	if !r.python.has(ctx, pandas.name) {
		return skipped("needs pandas for the first python3 on PATH")
	}
	r.printf("a pandas script in a fresh space, and as the first cell of a new space")
	return r.withServer(ctx, func(spaces *client.Client) error {
		source, contenders, err := pandas.contenders(r, spaces, 0.1)
		if err != nil {
			return err
		}
		plan := schedule{rounds: 20, callsPerTurn: 1, pause: 200 * time.Millisecond, warmUp: true}
		return r.compare(ctx, plan, append(contenders, firstCell(spaces, source, pandas.want, 0.25)))
	})
}

// otherLibraryScripts has one server for all, as a user would, so each library meets what the last ones left.
func otherLibraryScripts(ctx context.Context, r *rig) error {
	return r.withServer(ctx, func(spaces *client.Client) error {
		for _, l := range otherLibraries {
			if !r.python.has(ctx, l.name) {
				r.printf("%s is left out: the first python3 on PATH lacks it", l.name)
				continue
			}
			r.printf("a %s script in a fresh space", l.name)
			_, contenders, err := l.contenders(r, spaces, 0.25)
			if err != nil {
				return err
			}
			err = r.compare(ctx, schedule{
				rounds: 10, callsPerTurn: 1, pause: 200 * time.Millisecond, warmUp: true,
			}, contenders)
			if err != nil {
				return fmt.Errorf("%s: %w", l.name, err)
			}
		}
		return nil
	})
}

// contenders returns the library's script, and the ways to run it as a file.
func (l library) contenders(r *rig, spaces *client.Client, goal float64) (source string, _ []contender, _ error) {
	name := l.name + "_script.py"
	script, err := libraryScripts.ReadFile("libraries/" + name)
	if err != nil {
		return "", nil, err
	}
	file := filepath.Join(r.python.dir, name)
	if err := os.WriteFile(file, script, 0o600); err != nil {
		return "", nil, err
	}
	source = string(script)
	peers := contendersOf(r.peers, printing(l.want, r.python.Executable, file))
	return source, append(peers, contender{
		name: "POST /v1/runs", goal: goal, work: posting(spaces, l.want, runScript(source)...),
	}), nil
}

// firstCell returns a contender that makes a space and runs code in it, which starts its kernel.
func firstCell(spaces *client.Client, code, want string, goal float64) contender {
	message := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: code}}}
	var made protocol.Space
	return contender{
		name: "create and first cell", goal: goal,
		work: func(ctx context.Context) (err error) {
			if made, err = spaces.CreateSpace(ctx, protocol.SpaceOptions{}); err != nil {
				return err
			}
			run, err := spaces.Run(ctx, made.ID, message)
			if err != nil {
				return err
			}
			return checkPrinted(run, 1, want)
		},
		after: func(ctx context.Context) error { return spaces.DestroySpace(ctx, made.ID) },
	}
}
