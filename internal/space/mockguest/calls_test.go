package mockguest

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A call is a use of the service that leads to a method of the guest.
type call struct {
	name   string
	method wire.Method
	make   func(context.Context) (any, error)
}

// leaving is for a call that may rightly last as long as its caller stays.
func leaving(do func(context.Context) (any, error)) func(context.Context) (any, error) {
	return func(ctx context.Context) (any, error) {
		ctx, leave := context.WithCancelCause(ctx)
		defer leave(nil)
		defer time.AfterFunc(10*time.Second, func() { leave(errLeft) }).Stop()
		return do(ctx)
	}
}

// overWindow is more than a guest that does not read can be sent.
var overWindow = make([]byte, 300<<10)

func (f *fixture) calls(id string) []call {
	run := func(operation protocol.Operation) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			return f.Run(ctx, caller, id, protocol.Message{Operations: []protocol.Operation{operation}}, space.Observer{})
		}
	}
	shell := run(protocol.Operation{Type: protocol.OpShell, Command: "true", Timeout: 1000})
	stat := func(ctx context.Context) (any, error) { return f.Stat(ctx, caller, id, "file") }
	download := func(ctx context.Context) (any, error) { return nil, f.ReadArchive(ctx, caller, id, ".", io.Discard) }
	upload := func(ctx context.Context) (any, error) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		must(f.t, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: "file"}))
		must(f.t, writer.Close())
		return f.WriteArchive(ctx, caller, id, ".", &archive)
	}
	attached := func(use func(context.Context, *space.Attachment) error) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			attachment, err := f.Attach(ctx, caller, id, "prc", 0)
			if err != nil {
				return nil, err
			}
			return nil, use(ctx, attachment)
		}
	}
	return []call{
		{"a command", wire.Exec, shell},
		{"a command's modules", wire.InstallModules, shell},
		{"a command with no timeout", wire.Exec, leaving(func(ctx context.Context) (any, error) {
			return f.Exec(ctx, caller, id, space.Command{Argv: []string{"true"}, Stdin: bytes.NewReader(overWindow), Stdout: io.Discard})
		})},
		{"a signal", wire.Signal, leaving(func(ctx context.Context) (any, error) {
			signals := make(chan syscall.Signal, 1)
			signals <- syscall.SIGINT
			return f.Exec(ctx, caller, id, space.Command{Argv: []string{"true"}, Signals: signals})
		})},
		{"a cell", wire.RunCell, run(protocol.Operation{Type: protocol.OpCode, Code: "1", Timeout: 1000})},
		{"the kernels", wire.ListKernels, func(ctx context.Context) (any, error) { return f.ListKernels(ctx, caller, id) }},
		{"a kernel's stop", wire.StopKernels, func(ctx context.Context) (any, error) { return nil, f.StopKernel(ctx, caller, id, "default") }},
		{"a path", wire.Resolve, stat},
		{"a stat", wire.Stat, stat},
		{"a listing", wire.List, func(ctx context.Context) (any, error) { return f.ListFiles(ctx, caller, id, ".", true) }},
		{"an archive's listing", wire.List, download},
		{"an archive's file", wire.Read, download},
		{"a read", wire.Read, func(ctx context.Context) (any, error) { return f.ReadFile(ctx, caller, id, "file", protocol.Base64) }},
		{"a write", wire.Write, func(ctx context.Context) (any, error) {
			return f.WriteFile(ctx, caller, id, "file", bytes.NewReader(overWindow))
		}},
		{"a file operation", wire.Write, run(protocol.Operation{Type: protocol.OpCreateFile, Path: "file", Content: "a"})},
		{"an archive's entries", wire.Unpack, func(ctx context.Context) (any, error) {
			return f.WriteArchive(ctx, caller, id, ".", f.archiveOf(1, len(overWindow)))
		}},
		{"a directory", wire.Mkdir, upload},
		{"a link", wire.Symlink, upload},
		{"a deletion", wire.Remove, func(ctx context.Context) (any, error) { return nil, f.DeleteFile(ctx, caller, id, "file", true) }},
		{"a snapshot", wire.Freeze, func(ctx context.Context) (any, error) {
			return f.Snapshot(ctx, caller, id, protocol.SnapshotOptions{Name: strings.ToLower(id)})
		}},
		{"the usage", wire.Measure, func(ctx context.Context) (any, error) { return f.Usage(ctx, caller, id) }},
		{"a port", wire.Dial, leaving(func(ctx context.Context) (any, error) {
			conn, err := f.DialPort(ctx, caller, id, 8000)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			_, _ = conn.Write(overWindow) // a connection may fail in any way, so long as it ends
			_, _ = io.Copy(io.Discard, conn)
			return nil, nil
		})},
		{"a process's start", wire.StartProcess, func(ctx context.Context) (any, error) {
			return f.StartProcess(ctx, caller, id, protocol.ProcessOptions{Command: "true"}, nil)
		}},
		{"the processes", wire.ListProcesses, func(ctx context.Context) (any, error) {
			page, _, err := f.ListProcesses(ctx, caller, id, space.Query{})
			return page, err
		}},
		{"a process", wire.GetProcess, func(ctx context.Context) (any, error) { return f.GetProcess(ctx, caller, id, "prc") }},
		{"a process's end", wire.DeleteProcess, func(ctx context.Context) (any, error) { return f.DeleteProcess(ctx, caller, id, "prc") }},
		{"a process's signal", wire.SignalProcess, func(ctx context.Context) (any, error) { return f.SignalProcess(ctx, caller, id, "prc", "INT") }},
		{"a process's output", wire.ReadProcess, func(ctx context.Context) (any, error) { return f.ReadProcess(ctx, caller, id, "prc", 0) }},
		{"a follower", wire.ReadProcess, leaving(func(ctx context.Context) (any, error) {
			return f.FollowProcess(ctx, caller, id, "prc", 0, space.Follower{Output: func(protocol.ProcessOutput) error { return nil }})
		})},
		{"typing", wire.WriteProcess, leaving(attached(func(ctx context.Context, a *space.Attachment) error { return a.Write(ctx, []byte("a")) }))},
		{"a resize", wire.ResizeProcess, attached(func(ctx context.Context, a *space.Attachment) error {
			return a.Resize(ctx, protocol.TerminalSize{Cols: 80, Rows: 24})
		})},
		{"a change of policy", wire.Relisten, func(ctx context.Context) (any, error) {
			var overrides protocol.PolicyOverrides
			overrides.Network.Enabled, overrides.Network.BlockedDomains = new(false), []string{"blocked.invalid"}
			return f.Update(ctx, caller, id, protocol.SpaceUpdate{PolicyOverrides: overrides})
		}},
	}
}
