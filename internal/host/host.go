// Package host is how commands, agents and tools use spaces without knowing where those run. A Host creates and
// finds spaces, and a Space is a handle on one.
//
// Package local implements the pair on a space service in this process, and package remote on a server's API.
// The tests of this package hold both to the contracts below.
package host

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A Host creates and finds spaces for one caller. Its methods may run at once.
type Host interface {
	// Create returns a new space, which the caller destroys.
	Create(ctx context.Context, options protocol.SpaceOptions) (Space, error)
	// Find returns a space that exists. If that has ended, either Find or each use fails with SPACE_NOT_FOUND.
	Find(ctx context.Context, id string) (Space, error)
	// RunOnce runs a message in a new space that ends with the run. What needs approval is denied.
	RunOnce(ctx context.Context, message protocol.OneShot) (protocol.Run, error)
	// WouldHaveBrowser reports whether a space with these options would have Chromium. It leaves no space.
	WouldHaveBrowser(ctx context.Context, options protocol.SpaceOptions) (bool, error)

	// Secrets lists those that the caller may grant, without their values.
	Secrets(ctx context.Context) ([]protocol.Secret, error)

	Capability(ctx context.Context, name string) (protocol.Capability, error)
	// OfferCapability has handle answer the offer's calls until withdraw is called.
	OfferCapability(ctx context.Context, offer protocol.CapabilityOffer, handle ToolHandler) (withdraw func(), _ error)
}

// A ToolHandler answers a call of a capability's tool. It must not block.
type ToolHandler func(protocol.ToolCall) protocol.ToolAnswer

// A Space is a handle on one space. Its methods may run at once.
type Space interface {
	// Info describes the space as it was when it was created or found, or later.
	Info() protocol.Space
	// Scratch reports whether the space ends with this process, and cannot start again if its sandbox dies.
	Scratch() bool
	// Destroy succeeds for a space that has ended already.
	Destroy(ctx context.Context) error

	// Run runs a message to its end, and cancels it if ctx ends. It never leaves a run waiting: without
	// observer.Approve, what needs approval is denied. Of the observer, only Output and Approve count.
	Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error)
	// Exec runs a program with its streams and signals connected. Take the output from the writers, and not from
	// the event. A denial is an error with the code POLICY_DENIED.
	Exec(ctx context.Context, command Command) (protocol.Event, error)
	// OpenTerminal starts a process on a pty, and attaches to it. release sends it SIGHUP if it still runs.
	OpenTerminal(ctx context.Context, options protocol.ProcessOptions) (_ Terminal, release func(), _ error)

	// StartProcess may deny what needs approval without calling approve, as a server's API does.
	StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error)
	// ReadProcess returns a process's output from an offset on, without waiting for more.
	ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error)
	DeleteProcess(ctx context.Context, id string) error

	// ForkKernel copies the Python kernel of one context, with all its variables, into a new context. Like
	// StartProcess, it may deny what needs approval without calling approve.
	ForkKernel(ctx context.Context, from, to string, approve space.Approver) (protocol.Kernel, error)

	ListFiles(ctx context.Context, dir string, recursive bool) ([]protocol.FileEntry, error)
	SearchFiles(ctx context.Context, query protocol.Search) (protocol.SearchResult, error)
	// OpenFile streams a file of any size. The caller closes the reader.
	OpenFile(ctx context.Context, path string) (io.ReadCloser, error)
	// ReadTar returns a directory's content as an archive. An error may come from the reader instead.
	ReadTar(ctx context.Context, dir string) (io.ReadCloser, error)
	WriteTar(ctx context.Context, dir string, archive io.Reader) error

	// Ports returns the lowest TCP ports at which a program of the space listens.
	Ports(ctx context.Context) ([]int, error)
	// PortClient returns a client that sends every request to one port of the
	// space, whatever its URL, and follows no redirect. It works until ctx ends.
	PortClient(ctx context.Context, port int) *http.Client
	// PreviewURL returns a URL at which the user's browser reaches a port.
	PreviewURL(ctx context.Context, port int) (string, error)
	// OpenDesktop starts a browser, a view of its display and an editor, and returns links to them.
	OpenDesktop(ctx context.Context) (protocol.Desktop, error)
	// WatchNetwork returns a function that lists the hosts which the policy has
	// denied the space, since this call at least. It works until ctx ends.
	WatchNetwork(ctx context.Context) (denied func() []string)
}

// A Command is a program for Exec.
type Command struct {
	space.Command
	// Interactive says that Stdin is a person's terminal, so its end must not be waited for.
	Interactive bool
}

// A Terminal is a connection to a process on a pty.
type Terminal interface {
	// Follow passes on the output, each piece with the number of bytes missed before it, until the process exits.
	Follow(ctx context.Context, receive func(data []byte, dropped int64) error) (exitCode int, err error)
	Write(ctx context.Context, keys []byte) error
	Resize(ctx context.Context, size protocol.TerminalSize) error
}

// Deny is the space.Approver of a caller who has nobody to ask.
func Deny(_ context.Context, pending protocol.PendingApproval) protocol.Approval {
	return protocol.Approval{
		OperationID: pending.OperationID, Decision: protocol.Denied, Reason: "nobody can be asked here",
	}
}

const cleanupTimeout = 30 * time.Second

// CleanupContext is for clean-up that must happen even if ctx has been cancelled.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
}

// Discard destroys a space even if ctx has been cancelled.
func Discard(ctx context.Context, target Space) error {
	ctx, cancel := CleanupContext(ctx)
	defer cancel()
	return target.Destroy(ctx)
}
