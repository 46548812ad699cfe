package space

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// signals holds Linux's numbers, which the host's own may differ from.
var signals = map[string]int{
	"HUP": 1, "INT": 2, "QUIT": 3, "ABRT": 6, "KILL": 9, "USR1": 10, "USR2": 12, "PIPE": 13,
	"ALRM": 14, "TERM": 15, "CONT": 18, "STOP": 19, "TSTP": 20, "WINCH": 28,
}

func signalNumber(name string) (int, error) {
	number, known := signals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	if !known {
		names := strings.Join(slices.Sorted(maps.Keys(signals)), ", SIG")
		return 0, protocol.Invalid("signal", "unknown signal %.40q; use one of SIG%s", name, names)
	}
	return number, nil
}

// Processes are one space's commands that run on their own, with or without a terminal.
type Processes struct {
	space  *space
	stderr bool
}

// Start starts a command that runs on its own, with no timeout. approve
// is asked if it needs approval; without one, that denies.
func (p Processes) Start(
	ctx context.Context, options protocol.ProcessOptions, approve Approver,
) (protocol.Process, error) {
	if err := options.Validate(); err != nil {
		return protocol.Process{}, err
	}
	user, err := p.space.userOf(options.User)
	if err != nil {
		return protocol.Process{}, err
	}
	id := store.NewID("prc_")
	if err := p.judge(ctx, id, options, approve); err != nil {
		return protocol.Process{}, err
	}
	return withGuest(ctx, p.space, func(client *guestclient.Client) (protocol.Process, error) {
		dir, err := p.space.resolvePath(ctx, user, options.Cwd)
		if err != nil {
			return protocol.Process{}, err
		}
		env := p.space.prepareGuest(ctx, client, options.Env, processSocket)
		if options.PTY && env["TERM"] == "" {
			env["TERM"] = "xterm-256color"
		}
		call := wire.ProcessCall{ID: id, Cols: uint16(options.Cols),
			Rows: uint16(options.Rows), Start: wire.ProcessTraits{
				Label: output.Prefix(options.Command, wire.MaxLabel), Terminal: options.PTY,
				SeparateStderr: options.SeparateStderr,
				RunsInput:      policy.RunsInput(options.Command, p.space.callersEnv(options.Env)),
			}}
		// A caller who leaves must not cut the start off halfway.
		info, err := client.StartProcess(context.WithoutCancel(ctx), call, wire.Command{
			Script: options.Command, Dir: dir, Env: env, User: user,
			FromSession: p.space.fromSession(options.FromSession),
		})
		return processOf(info), err
	})
}

// judge decides on a start, and audits it. It holds nothing while an approver thinks.
func (p Processes) judge(ctx context.Context, id string, options protocol.ProcessOptions, approve Approver) error {
	sp := p.space
	if err := sp.checkUsable(); err != nil {
		return err
	}
	entry := protocol.AuditEntry{Action: "process", Target: options.Command, User: options.User, OperationID: id}
	if options.PTY {
		entry.Action = "terminal"
	}
	asOperation := protocol.Operation{
		Type: protocol.OpShell, ID: id, Command: options.Command, Cwd: options.Cwd, Env: options.Env,
		User: options.User, FromSession: options.FromSession,
	}
	judge := func() policy.Decision {
		if decision := sp.policy().Input(options.PTY); decision.Verdict != policy.Allow {
			return decision
		}
		return sp.askPolicy(asOperation)
	}
	decision, err := sp.decide(ctx, judge, asOperation, entry, sp.approverOf(approve))
	if err != nil {
		return err
	}
	if decision.Verdict == policy.Deny && approve == nil && judge().Verdict == policy.Ask {
		decision.Suggestion = "send it as a shell operation that ends in &, since a run can wait for an answer"
	}
	return sp.enforce(entry, decision)
}

func processOf(info wire.ProcessInfo) protocol.Process {
	process := protocol.Process{
		ID: info.ID, Command: info.Label, PTY: info.Terminal, Status: protocol.ProcessRunning,
		PID: info.Pid, SeparateStderr: info.SeparateStderr, StderrBytes: info.PrintedStderr,
		OutputBytes: info.Printed, Warm: info.Warm, StartedAt: info.Started.UTC(),
	}
	if exit := info.Exit; exit != nil {
		process.Status, process.ExitCode, process.OutOfMemory = protocol.ProcessExited, &exit.Code, exit.OutOfMemory
		process.EndedAt = new(process.StartedAt.Add(exit.Duration))
	}
	return process
}

// List returns a page of a space's processes, newest first.
func (p Processes) List(ctx context.Context, query Query) (page []protocol.Process, hasMore bool, err error) {
	if _, err := checkQuery(query, protocol.ProcessRunning, protocol.ProcessExited); err != nil {
		return nil, false, err
	}
	all, err := withGuest(ctx, p.space, func(client *guestclient.Client) ([]wire.ProcessInfo, error) {
		return client.Processes(ctx)
	})
	selected := []protocol.Process{}
	for _, info := range all {
		if process := processOf(info); query.Status == "" || query.Status == string(process.Status) {
			selected = append(selected, process)
		}
	}
	page, hasMore = PageOf(selected, query)
	return page, hasMore, err
}

// Get returns a process as it is now.
func (p Processes) Get(ctx context.Context, id string) (protocol.Process, error) {
	return p.ask(ctx, wire.GetProcess, wire.ProcessCall{ID: id})
}

// Delete kills a process with all that it started, forgets it, and returns how it ended.
func (p Processes) Delete(ctx context.Context, id string) (protocol.Process, error) {
	return p.ask(ctx, wire.DeleteProcess, wire.ProcessCall{ID: id})
}

// Signal signals a process's group. SIGKILL reaches all that it started.
func (p Processes) Signal(ctx context.Context, id, name string) (protocol.Process, error) {
	number, err := signalNumber(name)
	if err != nil {
		return protocol.Process{}, err
	}
	return p.ask(ctx, wire.SignalProcess, wire.ProcessCall{ID: id, Signal: number})
}

func (p Processes) ask(ctx context.Context, method wire.Method, call wire.ProcessCall) (protocol.Process, error) {
	return withGuest(ctx, p.space, func(client *guestclient.Client) (protocol.Process, error) {
		info, err := client.AskProcess(ctx, method, call)
		return processOf(info), err
	})
}
