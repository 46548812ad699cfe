package local

import (
	"context"
	"io"
	"net"
	"net/http"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A localSpace implements host.Space on the service's own handle.
type localSpace struct {
	host    *Host
	handle  space.Space
	scratch bool
}

func (s localSpace) Info() protocol.Space { return s.handle.Info() }
func (s localSpace) Scratch() bool        { return s.scratch }

func (s localSpace) Destroy(ctx context.Context) error {
	_, err := s.host.service.Destroy(ctx, s.host.caller, s.handle.ID())
	if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
		return nil // a scratch space ends with its guest, and leaves no record
	}
	return err
}

func (s localSpace) Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error) {
	if observer.Approve == nil && !s.scratch { // the service would leave a recorded run waiting for Resume
		observer.Approve = host.Deny
	}
	return s.handle.Run(ctx, message, observer)
}

func (s localSpace) Exec(ctx context.Context, command host.Command) (protocol.Event, error) {
	return s.handle.Exec(ctx, command.Command)
}

func (s localSpace) OpenTerminal(ctx context.Context, options protocol.ProcessOptions) (host.Terminal, func(), error) {
	processes := s.handle.Processes()
	process, err := processes.Start(ctx, options, nil)
	if err != nil {
		return nil, nil, err
	}
	hangUp := func() {
		ctx, cancel := host.CleanupContext(ctx)
		defer cancel()
		_, _ = processes.Signal(ctx, process.ID, "SIGHUP") // it has usually ended
	}
	attached, err := processes.Attach(ctx, process.ID, 0)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	return attached, hangUp, nil
}

func (s localSpace) StartProcess(
	ctx context.Context, options protocol.ProcessOptions, approve space.Approver,
) (protocol.Process, error) {
	return s.handle.Processes().Start(ctx, options, approve)
}

func (s localSpace) ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error) {
	return s.handle.Processes().Read(ctx, id, from)
}

func (s localSpace) DeleteProcess(ctx context.Context, id string) error {
	_, err := s.handle.Processes().Delete(ctx, id)
	return err
}

func (s localSpace) ForkKernel(ctx context.Context, from, to string, approve space.Approver) (protocol.Kernel, error) {
	return s.handle.Kernels().Fork(ctx, from, protocol.KernelForkOptions{Context: to}, approve)
}

func (s localSpace) ListFiles(ctx context.Context, dir string, recursive bool) ([]protocol.FileEntry, error) {
	listing, err := s.handle.Files().List(ctx, dir, recursive)
	return listing.Files, err
}

func (s localSpace) SearchFiles(ctx context.Context, query protocol.Search) (protocol.SearchResult, error) {
	return s.handle.Files().Search(ctx, query)
}

func (s localSpace) OpenFile(ctx context.Context, path string) (io.ReadCloser, error) {
	content, _, err := s.handle.Files().Open(ctx, path)
	return content, err
}

func (s localSpace) ReadTar(ctx context.Context, dir string) (io.ReadCloser, error) {
	return host.Pipe(func(w io.Writer) error { return s.handle.Files().ReadArchive(ctx, dir, w) }), nil
}

func (s localSpace) WriteTar(ctx context.Context, dir string, archive io.Reader) error {
	_, err := s.handle.Files().WriteArchive(ctx, dir, archive)
	return err
}

func (s localSpace) Ports(ctx context.Context) ([]int, error) {
	usage, err := s.handle.Usage(ctx)
	return usage.Ports, err
}

func (s localSpace) PortClient(ctx context.Context, port int) *http.Client {
	const maxHeaderBytes = 64 << 10
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				conn, err := s.handle.Ports().Dial(ctx, port)
				if err != nil {
					return nil, err // and not a nil *PortConn in a net.Conn
				}
				return conn, nil
			},
		},
	}
}

func (s localSpace) WatchNetwork(ctx context.Context) func() []string {
	return s.handle.WatchNetwork(ctx)
}
