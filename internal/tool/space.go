package tool

import (
	"context"
	"net"
	"net/http"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A Space is one space, in this process or on a server. Its methods may run at
// once. Its values are comparable, and equal for one caller's uses of one space.
type Space interface {
	// Run carries out a message to its end, and cancels it if ctx ends. It never
	// leaves a run waiting: without observer.Approve, what needs approval is denied.
	Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error)
	StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error)
	// ReadProcess returns a process's output from an offset on, without waiting for more.
	ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error)
	DeleteProcess(ctx context.Context, id string) error
	ListFiles(ctx context.Context, path string, recursive bool) ([]protocol.FileEntry, error)
	// Ports returns the lowest TCP ports at which a program of the space listens.
	Ports(ctx context.Context) ([]int, error)
	// PortClient returns a client that sends every request to one port of the
	// space, whatever its URL, and follows no redirect. It serves until ctx ends.
	PortClient(ctx context.Context, port int) *http.Client
	// WatchNetwork returns a function that gives the hosts which the space has
	// been kept from, since this call at least. It serves until ctx ends.
	WatchNetwork(ctx context.Context) (refused func() []string)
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
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return protocol.Run{}, err
	}
	return target.Run(ctx, message, observer)
}

// StartProcess serves Space.
func (l Local) StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error) {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return protocol.Process{}, err
	}
	return target.Processes().Start(ctx, options, approve)
}

// ReadProcess serves Space.
func (l Local) ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error) {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return protocol.ProcessOutput{}, err
	}
	return target.Processes().Read(ctx, id, from)
}

// DeleteProcess serves Space.
func (l Local) DeleteProcess(ctx context.Context, id string) error {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return err
	}
	_, err = target.Processes().Delete(ctx, id)
	return err
}

// ListFiles serves Space.
func (l Local) ListFiles(ctx context.Context, path string, recursive bool) ([]protocol.FileEntry, error) {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return nil, err
	}
	directory, err := target.Files().List(ctx, path, recursive)
	return directory.Files, err
}

// Ports serves Space.
func (l Local) Ports(ctx context.Context) ([]int, error) {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return nil, err
	}
	usage, err := target.Usage(ctx)
	return usage.Ports, err
}

// PortClient serves Space.
func (l Local) PortClient(ctx context.Context, port int) *http.Client {
	const maxHeaderBytes = 64 << 10
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				target, err := l.Service.Space(ctx, l.Caller, l.ID)
				if err != nil {
					return nil, err
				}
				conn, err := target.Ports().Dial(ctx, port)
				if err != nil {
					return nil, err
				}
				return conn, nil
			},
		},
	}
}

// WatchNetwork serves Space.
func (l Local) WatchNetwork(ctx context.Context) func() []string {
	target, err := l.Service.Space(ctx, l.Caller, l.ID)
	if err != nil {
		return func() []string { return nil }
	}
	return target.WatchNetwork(ctx)
}
