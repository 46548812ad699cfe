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
			return f.space(id).Run(ctx, protocol.Message{Operations: []protocol.Operation{operation}}, space.Observer{})
		}
	}
	shell := run(protocol.Operation{Type: protocol.OpShell, Command: "true", Timeout: 1000})
	stat := func(ctx context.Context) (any, error) { return f.space(id).Files().Stat(ctx, "file") }
	download := func(ctx context.Context) (any, error) {
		return nil, f.space(id).Files().ReadArchive(ctx, ".", io.Discard)
	}
	upload := func(ctx context.Context) (any, error) {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		must(f.t, writer.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: "file"}))
		must(f.t, writer.Close())
		return f.space(id).Files().WriteArchive(ctx, ".", &archive)
	}
	attached := func(use func(context.Context, *space.Attachment) error) func(context.Context) (any, error) {
		return func(ctx context.Context) (any, error) {
			attachment, err := f.space(id).Processes().Attach(ctx, "prc", 0)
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
			return f.space(id).Exec(ctx, space.Command{
				Argv: []string{"true"}, Stdin: bytes.NewReader(overWindow), Stdout: io.Discard,
			})
		})},
		{"a signal", wire.Signal, leaving(func(ctx context.Context) (any, error) {
			signals := make(chan syscall.Signal, 1)
			signals <- syscall.SIGINT
			return f.space(id).Exec(ctx, space.Command{Argv: []string{"true"}, Signals: signals})
		})},
		{"a cell", wire.RunCell, run(protocol.Operation{Type: protocol.OpCode, Code: "1", Timeout: 1000})},
		{
			"the kernels", wire.ListKernels,
			func(ctx context.Context) (any, error) { return f.space(id).Kernels().List(ctx) },
		},
		{
			"a kernel's stop", wire.StopKernels, func(ctx context.Context) (any, error) {
				return nil, f.space(id).Kernels().Stop(ctx, "default")
			},
		},
		{
			"a kernel's fork", wire.ForkKernel, func(ctx context.Context) (any, error) {
				return f.space(id).Kernels().Fork(ctx, "default", protocol.KernelForkOptions{Context: "copy"}, nil)
			},
		},
		{"a path", wire.Resolve, stat},
		{"a stat", wire.Stat, stat},
		{
			"a listing", wire.List, func(ctx context.Context) (any, error) {
				return f.space(id).Files().List(ctx, ".", true)
			},
		},
		{"an archive's listing", wire.List, download},
		{"an archive's file", wire.Read, download},
		{
			"a read", wire.Read, func(ctx context.Context) (any, error) {
				return f.space(id).Files().Read(ctx, "file", protocol.Base64)
			},
		},
		{"a write", wire.Write, func(ctx context.Context) (any, error) {
			return f.space(id).Files().Write(ctx, "file", bytes.NewReader(overWindow))
		}},
		{
			"a file operation", wire.Write,
			run(protocol.Operation{Type: protocol.OpCreateFile, Path: "file", Content: "a"}),
		},
		{"an archive's entries", wire.Unpack, func(ctx context.Context) (any, error) {
			return f.space(id).Files().WriteArchive(ctx, ".", f.archiveOf(1, len(overWindow)))
		}},
		{"a directory", wire.Mkdir, upload},
		{"a link", wire.Symlink, upload},
		{
			"a deletion", wire.Remove, func(ctx context.Context) (any, error) {
				return nil, f.space(id).Files().Delete(ctx, "file", true)
			},
		},
		{"a snapshot", wire.Freeze, func(ctx context.Context) (any, error) {
			return f.space(id).Snapshot(ctx, protocol.SnapshotOptions{Name: strings.ToLower(id)})
		}},
		{"the usage", wire.Measure, func(ctx context.Context) (any, error) { return f.space(id).Usage(ctx) }},
		{"a port", wire.Dial, leaving(func(ctx context.Context) (any, error) {
			conn, err := f.space(id).Ports().Dial(ctx, 8000)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			_, _ = conn.Write(overWindow) // a connection may fail in any way, so long as it ends
			_, _ = io.Copy(io.Discard, conn)
			return nil, nil
		})},
		{"a process's start", wire.StartProcess, func(ctx context.Context) (any, error) {
			return f.space(id).Processes().Start(ctx, protocol.ProcessOptions{Command: "true"}, nil)
		}},
		{"the processes", wire.ListProcesses, func(ctx context.Context) (any, error) {
			page, _, err := f.space(id).Processes().List(ctx, space.Query{})
			return page, err
		}},
		{
			"a process", wire.GetProcess, func(ctx context.Context) (any, error) {
				return f.space(id).Processes().Get(ctx, "prc")
			},
		},
		{
			"a process's end", wire.DeleteProcess, func(ctx context.Context) (any, error) {
				return f.space(id).Processes().Delete(ctx, "prc")
			},
		},
		{
			"a process's signal", wire.SignalProcess, func(ctx context.Context) (any, error) {
				return f.space(id).Processes().Signal(ctx, "prc", "INT")
			},
		},
		{
			"a process's output", wire.ReadProcess, func(ctx context.Context) (any, error) {
				return f.space(id).Processes().Read(ctx, "prc", 0)
			},
		},
		{"a follower", wire.ReadProcess, leaving(func(ctx context.Context) (any, error) {
			return f.space(id).Processes().Follow(ctx, "prc", 0, space.Follower{
				Output: func(protocol.ProcessOutput) error { return nil },
			})
		})},
		{
			"typing", wire.WriteProcess,
			leaving(
				attached(func(ctx context.Context, a *space.Attachment) error { return a.Write(ctx, []byte("a")) })),
		},
		{"a resize", wire.ResizeProcess, attached(func(ctx context.Context, a *space.Attachment) error {
			return a.Resize(ctx, protocol.TerminalSize{Cols: 80, Rows: 24})
		})},
		{"a change of policy", wire.Relisten, func(ctx context.Context) (any, error) {
			var overrides protocol.PolicyOverrides
			overrides.Network.Enabled, overrides.Network.BlockedDomains = new(false), []string{"blocked.invalid"}
			return f.space(id).Update(ctx, protocol.SpaceUpdate{PolicyOverrides: overrides})
		}},
	}
}
