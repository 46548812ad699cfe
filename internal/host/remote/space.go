package remote

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// previewTTL is a space's usual lifetime. A server's URL outlives the command that asked for it.
const previewTTL = 12 * time.Hour

// A remoteSpace implements host.Space.
type remoteSpace struct {
	api  *client.Client
	note func(format string, args ...any)
	id   string
	info protocol.Space
}

func (s *remoteSpace) Info() protocol.Space { return s.info }
func (s *remoteSpace) Scratch() bool        { return false }

func (s *remoteSpace) Destroy(ctx context.Context) error { return s.api.DestroySpace(ctx, s.id) }

func (s *remoteSpace) OpenTerminal(
	ctx context.Context, options protocol.ProcessOptions,
) (host.Terminal, func(), error) {
	process, err := s.api.StartProcess(context.WithoutCancel(ctx), s.id, options)
	if err != nil {
		return nil, nil, err
	}
	// As when a window is closed, what was started with nohup goes on.
	hangUp := func() {
		ctx, cancel := host.CleanupContext(ctx)
		defer cancel()
		_, _ = s.api.SignalProcess(ctx, s.id, process.ID, "SIGHUP") // it has usually ended
	}
	attached, err := s.api.Attach(ctx, s.id, process.ID, 0)
	if err != nil {
		hangUp()
		return nil, nil, err
	}
	return attached, func() {
		_ = attached.Close() // the server may have closed it first
		hangUp()
	}, nil
}

func (s *remoteSpace) StartProcess(
	ctx context.Context, options protocol.ProcessOptions, _ space.Approver,
) (protocol.Process, error) {
	return s.api.StartProcess(ctx, s.id, options)
}

func (s *remoteSpace) ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error) {
	return s.api.ReadProcess(ctx, s.id, id, from)
}

func (s *remoteSpace) DeleteProcess(ctx context.Context, id string) error {
	_, err := s.api.DeleteProcess(ctx, s.id, id)
	return err
}

func (s *remoteSpace) ForkKernel(ctx context.Context, from, to string, _ space.Approver) (protocol.Kernel, error) {
	return s.api.ForkKernel(ctx, s.id, from, to)
}

func (s *remoteSpace) ListFiles(ctx context.Context, dir string, recursive bool) ([]protocol.FileEntry, error) {
	return s.api.ListFiles(ctx, s.id, dir, recursive)
}

func (s *remoteSpace) SearchFiles(ctx context.Context, query protocol.Search) (protocol.SearchResult, error) {
	return s.api.SearchFiles(ctx, s.id, query)
}

func (s *remoteSpace) OpenFile(ctx context.Context, path string) (io.ReadCloser, error) {
	return s.api.ReadFile(ctx, s.id, path)
}

func (s *remoteSpace) ReadTar(ctx context.Context, dir string) (io.ReadCloser, error) {
	return s.api.ReadTar(ctx, s.id, dir)
}

func (s *remoteSpace) WriteTar(ctx context.Context, dir string, archive io.Reader) error {
	return s.api.WriteTar(ctx, s.id, dir, archive)
}

func (s *remoteSpace) Ports(ctx context.Context) ([]int, error) {
	usage, err := s.api.SpaceUsage(ctx, s.id)
	return usage.Ports, err
}

func (s *remoteSpace) PortClient(_ context.Context, port int) *http.Client {
	return s.api.PortClient(s.id, port)
}

func (s *remoteSpace) PreviewURL(ctx context.Context, port int) (string, error) {
	options := protocol.PreviewOptions{Port: port, TTLSeconds: new(int64(previewTTL.Seconds()))}
	made, err := s.api.CreatePreview(ctx, s.id, options)
	return made.URL, err
}

func (s *remoteSpace) OpenDesktop(ctx context.Context) (protocol.Desktop, error) {
	return s.api.OpenDesktop(ctx, s.id)
}

// WatchNetwork reads the newest entries of the audit log, where a host's latest entry decides.
func (s *remoteSpace) WatchNetwork(ctx context.Context) func() []string {
	return func() (denied []string) {
		const maxEntries = 200
		var seen []string
		for entry, err := range s.api.ListAudit(ctx, s.id, client.AuditFilter{Kind: protocol.AuditConnection}) {
			if err != nil || len(seen) == maxEntries {
				break
			}
			if entry.Outcome == protocol.OutcomeDenied && !slices.Contains(seen, entry.Target) {
				denied = append(denied, entry.Target)
			}
			seen = append(seen, entry.Target)
		}
		return denied
	}
}
