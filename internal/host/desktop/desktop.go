// Package desktop starts a browser, a view of its display and an editor in a
// space. They are ordinary processes there, and have no rights that others lack.
package desktop

import (
	"cmp"
	"context"
	_ "embed"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// displayPort is also in the scripts.
	displayPort    = 61901
	displayTimeout = 15 * time.Second

	viewerPage = "?autoconnect=1&resize=scale"
)

var (
	//go:embed services/viewer.sh
	viewerScript string
	//go:embed services/reconnect.js
	viewerReconnect string
	//go:embed services/editor.sh
	editorScript string
	//go:embed services/editor.json
	editorSettings string

	viewer = service{name: "viewer", port: 61900, script: viewerScript, settings: viewerReconnect}
	editor = service{name: "editor", port: 61800, script: editorScript, settings: editorSettings}
)

// Previews makes links to a space's ports.
type Previews interface {
	Create(
		ctx context.Context, target space.Space, options protocol.PreviewOptions, localPort string,
	) (protocol.Preview, error)
	CreateDevTools(
		ctx context.Context, target space.Space, options protocol.PreviewOptions, server url.URL,
	) (string, error)
}

// A Request asks for the desktop of a space in this process.
type Request struct {
	Previews Previews
	// Handle and Space are the same space.
	Handle space.Space
	Space  host.Space
	// Server has the scheme and host at which the caller reaches Previews. LocalPort is as for its Create.
	Server    url.URL
	LocalPort string
	// TTL is how long the links work.
	TTL time.Duration
}

// Open starts whichever services do not run, and returns new links once all
// listen. Calls may be repeated, and may run at once.
func (r Request) Open(ctx context.Context) (protocol.Desktop, error) {
	if err := r.Handle.CheckDesktop(); err != nil {
		return protocol.Desktop{}, err
	}
	var down []service
	for _, s := range []service{browser, viewer, editor} {
		listens, err := r.listens(ctx, s.port)
		if err != nil {
			return protocol.Desktop{}, err
		}
		if !listens {
			down = append(down, s)
		}
	}
	if len(down) > 0 {
		if err := checkRequirements(ctx, r.Space, r.Handle.Info().Limits); err != nil {
			return protocol.Desktop{}, err
		}
	}
	failures := make([]error, len(down))
	var starts sync.WaitGroup
	for i, s := range down {
		starts.Go(func() { failures[i] = s.start(ctx, r.Space, nil) })
	}
	starts.Wait()
	if err := cmp.Or(failures...); err != nil {
		return protocol.Desktop{}, err
	}
	if err := r.waitForDisplay(ctx); err != nil {
		return protocol.Desktop{}, err
	}
	return r.links(ctx)
}

func (r Request) listens(ctx context.Context, port int) (bool, error) {
	conn, err := r.Handle.Ports().Dial(ctx, port)
	if err == nil {
		_ = conn.Close()
		return true, nil
	}
	if protocol.CodeOf(err) == protocol.CodePortNotListening {
		return false, nil
	}
	return false, err
}

// waitForDisplay waits for a display that is restarting, and fails if the browser runs headless.
func (r Request) waitForDisplay(ctx context.Context) error {
	for deadline := time.Now().Add(displayTimeout); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if listens, err := r.listens(ctx, displayPort); listens || err != nil {
			return err
		}
	}
	return protocol.Errorf(protocol.CodeConflict,
		"the space's browser runs with no display, as when TigerVNC was installed after it started; "+
			"pause the space, and ask again")
}

func (r Request) links(ctx context.Context) (protocol.Desktop, error) {
	to := func(s service) protocol.PreviewOptions {
		return protocol.PreviewOptions{Port: s.port, TTLSeconds: new(int64(r.TTL.Seconds()))}
	}
	view, err := r.Previews.Create(ctx, r.Handle, to(viewer), r.LocalPort)
	if err != nil {
		return protocol.Desktop{}, err
	}
	edit, err := r.Previews.Create(ctx, r.Handle, to(editor), r.LocalPort)
	if err != nil {
		return protocol.Desktop{}, err
	}
	devTools, err := r.Previews.CreateDevTools(ctx, r.Handle, to(browser), r.Server)
	if err != nil {
		return protocol.Desktop{}, err
	}
	editorPage := "?folder=" + strings.ReplaceAll(url.QueryEscape(r.Space.Info().Workdir), "%2F", "/")
	return protocol.Desktop{
		VNCURL: view.URL + viewerPage, EditorURL: edit.URL + editorPage, CDPURL: devTools, ExpiresAt: view.ExpiresAt,
	}, nil
}
