package tool

import (
	"context"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A Space is one space, in this process or on a server. Its methods may run at once.
type Space interface {
	// Run carries out a message to its end, and cancels it if ctx ends. It never
	// leaves a run waiting: without observer.Approve, what needs approval is denied.
	Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error)
	StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error)
	// ReadProcess returns a process's output from an offset on, without waiting for more.
	ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error)
	ListFiles(ctx context.Context, path string, recursive bool) ([]protocol.FileEntry, error)
}

// Local is a Space of a service in this process.
type Local struct {
	Service *space.Service
	Caller  space.Caller
	ID      string
}

// Run serves Space.
func (l Local) Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error) {
	if observer.Approve == nil {
		observer.Approve = func(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
			return protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Denied, Reason: "nobody can be asked here"}
		}
	}
	return l.Service.Run(ctx, l.Caller, l.ID, message, observer)
}

// StartProcess serves Space.
func (l Local) StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error) {
	return l.Service.StartProcess(ctx, l.Caller, l.ID, options, approve)
}

// ReadProcess serves Space.
func (l Local) ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error) {
	return l.Service.ReadProcess(ctx, l.Caller, l.ID, id, from)
}

// ListFiles serves Space.
func (l Local) ListFiles(ctx context.Context, path string, recursive bool) ([]protocol.FileEntry, error) {
	directory, err := l.Service.ListFiles(ctx, l.Caller, l.ID, path, recursive)
	return directory.Files, err
}
