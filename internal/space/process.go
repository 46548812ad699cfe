package space

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// signals holds Linux's numbers, which the host's own may differ from.
var signals = map[string]int{
	"HUP": 1, "INT": 2, "QUIT": 3, "ABRT": 6, "KILL": 9, "USR1": 10, "USR2": 12, "PIPE": 13,
	"ALRM": 14, "TERM": 15, "CONT": 18, "STOP": 19, "TSTP": 20, "WINCH": 28,
}

// withProcesses calls use with the guest of the caller's space, and explains its error.
func withProcesses[T any](ctx context.Context, s *Service, caller Caller, spaceID string, use func(*space, *guestclient.Client) (T, error)) (none T, err error) {
	sp, done, err := s.use(ctx, caller, spaceID)
	if err != nil {
		return none, err
	}
	defer done()
	client, err := sp.guest(ctx)
	if err != nil {
		return none, err
	}
	result, err := use(sp, client)
	if err != nil {
		return none, sp.explain(err)
	}
	return result, nil
}

// StartProcess starts a command that runs on its own, with no timeout. approve
// is asked if it needs approval; without one, that denies.
func (s *Service) StartProcess(ctx context.Context, caller Caller, spaceID string, options protocol.ProcessOptions, approve Approver) (protocol.Process, error) {
	if err := options.Validate(); err != nil {
		return protocol.Process{}, err
	}
	dir, err := protocol.CleanPath(options.Cwd)
	if err != nil {
		return protocol.Process{}, err
	}
	id := store.NewID("prc_")
	if err := s.admitProcess(ctx, caller, spaceID, id, options, approve); err != nil {
		return protocol.Process{}, err
	}
	return withProcesses(ctx, s, caller, spaceID, func(sp *space, client *guestclient.Client) (protocol.Process, error) {
		env := sp.prepare(ctx, client, options.Env, processSocket)
		if options.PTY && env["TERM"] == "" {
			env["TERM"] = "xterm-256color"
		}
		label := []byte(options.Command[:min(len(options.Command), wire.MaxLabel)])
		call := wire.ProcessCall{ID: id, Cols: uint16(options.Cols), Rows: uint16(options.Rows), Start: wire.ProcessTraits{
			Label: string(label[:wholePrefix(label)]), Terminal: options.PTY, RunsInput: policy.RunsInput(options.Command, sp.callersEnv(options.Env)),
		}}
		// A caller who leaves must not cut the start off halfway.
		info, err := client.StartProcess(context.WithoutCancel(ctx), call, wire.Command{Script: options.Command, Dir: dir, Env: env})
		return processOf(info), err
	})
}

// admitProcess judges and audits a start. It holds nothing while an approver thinks.
func (s *Service) admitProcess(ctx context.Context, caller Caller, spaceID, id string, options protocol.ProcessOptions, approve Approver) error {
	sp, err := s.usable(ctx, caller, spaceID)
	if err != nil {
		return err
	}
	entry := protocol.AuditEntry{Action: "process", Target: options.Command, OperationID: id}
	if options.PTY {
		entry.Action = "terminal"
	}
	asOperation := protocol.Operation{Type: protocol.OpShell, ID: id, Command: options.Command, Cwd: options.Cwd, Env: options.Env}
	judge := func() policy.Decision {
		if decision := sp.policy().Input(options.PTY); decision.Verdict != policy.Allow {
			return decision
		}
		return sp.judge(asOperation)
	}
	first := judge()
	decision := sp.settle(ctx, first, judge, asOperation, entry, approve)
	if first.Verdict == policy.Ask && approve == nil {
		decision.Suggestion = "send it as a shell operation that ends in &, since a run can wait for an answer"
	}
	err = refuse(decision)
	sp.auditRequest(entry, err)
	return sp.explain(err)
}

func processOf(info wire.ProcessInfo) protocol.Process {
	process := protocol.Process{
		ID: info.ID, Command: info.Label, PTY: info.Terminal, Status: protocol.ProcessRunning,
		OutputBytes: info.Printed, Warm: info.Warm, StartedAt: info.Started.UTC(),
	}
	if exit := info.Exit; exit != nil {
		process.Status, process.ExitCode, process.OutOfMemory = protocol.ProcessExited, &exit.Code, exit.OutOfMemory
		process.EndedAt = new(process.StartedAt.Add(exit.Duration))
	}
	return process
}

// ListProcesses returns a page of a space's processes, newest first.
func (s *Service) ListProcesses(ctx context.Context, caller Caller, spaceID string, query Query) (page []protocol.Process, hasMore bool, err error) {
	if _, err := checkQuery(query, protocol.ProcessRunning, protocol.ProcessExited); err != nil {
		return nil, false, err
	}
	all, err := withProcesses(ctx, s, caller, spaceID, func(_ *space, client *guestclient.Client) ([]wire.ProcessInfo, error) {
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

// GetProcess returns a process as it is now.
func (s *Service) GetProcess(ctx context.Context, caller Caller, spaceID, id string) (protocol.Process, error) {
	return s.askProcess(ctx, caller, spaceID, wire.GetProcess, wire.ProcessCall{ID: id})
}

// DeleteProcess kills a process with all that it started, forgets it, and returns how it ended.
func (s *Service) DeleteProcess(ctx context.Context, caller Caller, spaceID, id string) (protocol.Process, error) {
	return s.askProcess(ctx, caller, spaceID, wire.DeleteProcess, wire.ProcessCall{ID: id})
}

// SignalProcess signals a process's group. SIGKILL reaches all that it started.
func (s *Service) SignalProcess(ctx context.Context, caller Caller, spaceID, id, name string) (protocol.Process, error) {
	number, known := signals[strings.TrimPrefix(strings.ToUpper(name), "SIG")]
	if !known {
		return protocol.Process{}, protocol.Invalid("signal", "unknown signal %.40q; use one of SIG%s", name, strings.Join(slices.Sorted(maps.Keys(signals)), ", SIG"))
	}
	return s.askProcess(ctx, caller, spaceID, wire.SignalProcess, wire.ProcessCall{ID: id, Signal: number})
}

func (s *Service) askProcess(ctx context.Context, caller Caller, spaceID string, method wire.Method, call wire.ProcessCall) (protocol.Process, error) {
	return withProcesses(ctx, s, caller, spaceID, func(_ *space, client *guestclient.Client) (protocol.Process, error) {
		info, err := client.AskProcess(ctx, method, call)
		return processOf(info), err
	})
}
