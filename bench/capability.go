package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"text/tabwriter"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed capability.py
var capabilityPython string

// A call meets its goal with either of these.
const goalCallRatio, goalCallExtraMs = 2, 1

// capabilityCall times server-everything's echo from Python in a space, and from the official Go client.
func capabilityCall(ctx context.Context, r *rig) error {
	tools := os.Getenv("SPACES_TEST_TOOLS")
	if tools == "" {
		return skipped("needs SPACES_TEST_TOOLS, which make bench provides")
	}
	rounds, calls := 10, 300
	if r.quick {
		rounds, calls = 2, 10
	}
	server := filepath.Join(tools, "node_modules/@modelcontextprotocol/server-everything/dist/index.js")
	config := filepath.Join(r.dir, "capability.yaml")
	if err := os.WriteFile(config,
		fmt.Appendf(nil, "mcpServers: {everything: {command: node, args: [%q]}}", server), 0o600); err != nil {
		return err
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(ctx,
		&mcp.CommandTransport{Command: exec.CommandContext(ctx, "node", server)}, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	direct := contender{name: "direct", work: func(ctx context.Context) error {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{
			Name: "echo", Arguments: map[string]any{"message": "hi"},
		})
		if err == nil && result.IsError {
			err = fmt.Errorf("the tool failed: %+v", result)
		}
		return err
	}}

	return r.withServer(ctx, func(spaces *client.Client) error {
		space, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{Capabilities: []string{"everything"}})
		if err != nil {
			return err
		}
		var outside, inside []time.Duration
		for round := range rounds + 1 {
			there, directErr := direct.turn(ctx, calls)
			here, err := timeCallsIn(ctx, spaces, space.ID, calls)
			if err := errors.Join(directErr, err); err != nil {
				return err
			}
			if round > 0 { // the first warms both servers
				outside, inside = append(outside, there...), append(inside, here...)
			}
		}
		return errors.Join(r.reportCalls(outside, inside), spaces.DestroySpace(ctx, space.ID))
	}, "--config", config)
}

// timeCallsIn has the program time its own calls, so that its start does not count.
func timeCallsIn(ctx context.Context, spaces *client.Client, id string, calls int) (times []time.Duration, err error) {
	program := protocol.Operation{
		Type: protocol.OpShell, Command: fmt.Sprint("python3 - ", calls), Stdin: capabilityPython,
	}
	run, err := spaces.Run(ctx, id, protocol.Message{Operations: []protocol.Operation{program}})
	if err != nil {
		return nil, err
	}
	if !run.Succeeded() || json.Unmarshal([]byte(run.Events[0].Stdout), &times) != nil || len(times) != calls {
		return nil, fmt.Errorf("want a run that printed %d times, got %+v", calls, run)
	}
	return times, nil
}

func (r *rig) reportCalls(outside, inside []time.Duration) error {
	base, ours, outcome := percentile(outside, 50), percentile(inside, 50), "MISSED"
	if ours <= goalCallRatio*base || ours-base < goalCallExtraMs {
		outcome = "met"
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tsamples\tmedian\tp99\tratio to direct\tgoal")
	fmt.Fprintf(table, "direct\t%d\t%.2f ms\t%.2f ms\t1.00x\t-\n", len(outside), base, percentile(outside, 99))
	fmt.Fprintf(table, "from a space\t%d\t%.2f ms\t%.2f ms\t%.2fx\tat most %dx, or under %d ms more: %s\n",
		len(inside), ours, percentile(inside, 99), ours/base, goalCallRatio, goalCallExtraMs, outcome)
	return table.Flush()
}
