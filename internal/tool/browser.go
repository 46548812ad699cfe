package tool

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/capability/keylock"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/browser"
	"github.com/agent-spaces/spaces/protocol"
)

// Browser returns the tools that need Chromium in the space.
func Browser() []Tool {
	return []Tool{{
		Name: "browser_navigate",
		Description: "Open a page in the space's browser. " +
			"Returns its text, in which what can be used has a reference, as abc12 in [abc12 link: Home].",
		OpenWorld: true,
		run: inBrowser(func(ctx context.Context, b browser.Browser, call Call) (browser.Report, error) {
			return b.Navigate(ctx, call.URL)
		}),
		parameters: []parameter{
			{name: "url", kind: text, required: true, description: "A URL, a file's path, or: back"},
			{name: "timeout", kind: seconds, description: "Seconds to wait for the page."},
		},
	}, {
		Name:        "browser_read",
		Description: "Read the browser's page as it is now.",
		ReadOnly:    true, Idempotent: true, OpenWorld: true,
		run: inBrowser(func(ctx context.Context, b browser.Browser, call Call) (browser.Report, error) {
			return b.Read(ctx, call.Part, call.Find)
		}),
		parameters: []parameter{
			{name: "part", kind: ordinal, description: "Which part of a long page, from 1."},
			{name: "find", kind: anyText, description: "Give only the lines that hold this text."},
		},
	}, {
		Name:        "browser_click",
		Description: "Click an element of the page. Returns the page afterwards. A dialog that this opens is accepted.",
		Destructive: true, OpenWorld: true,
		run: inBrowser(func(ctx context.Context, b browser.Browser, call Call) (browser.Report, error) {
			return b.Click(ctx, call.Ref, call.Answer)
		}),
		parameters: []parameter{
			{name: "ref", kind: text, required: true, description: "Its reference."},
			{
				name: "answer", kind: anyText,
				description: "For a dialog: a prompt's text, the path of a file to upload, or: cancel",
			},
		},
	}, {
		Name: "browser_type",
		Description: "Replace a field's text, choose a select box's option, or press a key. " +
			"Returns the page afterwards.",
		Destructive: true, OpenWorld: true,
		run: inBrowser(func(ctx context.Context, b browser.Browser, call Call) (browser.Report, error) {
			return b.Type(ctx, call.Ref, call.Text, call.Key)
		}),
		parameters: []parameter{
			{name: "ref", kind: anyText, description: "The field's reference. By default whatever has the focus."},
			{name: "text", kind: anyText, description: "The text, or the option's label."},
			{name: "key", kind: anyText, description: "A key to press then, such as Enter, Escape, ArrowDown or End."},
		},
	}, {
		Name:        "browser_screenshot",
		Description: "Take a picture of the browser's page.",
		ReadOnly:    true, Idempotent: true,
		run: inBrowser(func(ctx context.Context, b browser.Browser, call Call) (browser.Report, error) {
			return b.Screenshot(ctx, call.FullPage)
		}),
		parameters: []parameter{{name: "full_page", kind: flag, description: "Include what is scrolled out of view."}},
	}}
}

// HasBrowser reports whether the browser's tools are worth offering. It starts no browser.
func (r Runner) HasBrowser(ctx context.Context) (bool, error) {
	return desktop.HasBrowser(ctx, r.Space)
}

func inBrowser(
	act func(context.Context, browser.Browser, Call) (browser.Report, error),
) func(context.Context, Runner, Call, space.Observer) Result {
	return func(ctx context.Context, runner Runner, call Call, observer space.Observer) Result {
		release, err := browserLocks.Lock(ctx, runner.Space.Info().ID)
		if err != nil {
			return failure(ctx, err)
		}
		defer release()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		const maxWait = 10 * time.Minute
		report, err := act(ctx, browser.Browser{
			Client:  runner.Space.PortClient(ctx, desktop.DevToolsPort),
			Start:   func(ctx context.Context) error { return runner.startBrowser(ctx, observer.Approve) },
			Refused: runner.Space.WatchNetwork(ctx),
			Timeout: min(call.Timeout, maxWait), MaxText: runner.MaxText, Absolute: runner.absolute,
		}, call)

		var result Result
		var images []Image
		if shot, ok := sniffImage(report.Image); ok {
			images = []Image{shot}
		} else if report.Image != nil {
			err = errors.New("the browser's screenshot is not an image")
		}
		if err != nil {
			result = failure(ctx, err)
		}
		result.Text, result.BlockedHosts = joinLines(result.Text, report.Text), report.Refused
		if len(report.Refused) > 0 {
			result.Text += "\n[the space's network policy refused: " + strings.Join(report.Refused, ", ") + "]"
		}
		return runner.withImages(ctx, result, images...)
	}
}

func (r Runner) startBrowser(ctx context.Context, approve space.Approver) error {
	has, err := r.HasBrowser(ctx)
	if err != nil {
		return err
	}
	if !has {
		return errors.New(
			"this space has no browser: its image needs chromium, bash and flock, and its policy must let them run")
	}
	return desktop.StartBrowser(ctx, r.Space, approve)
}

// browserLocks serialises the browser's calls in each space, which would otherwise type into each other's
// fields. It is global because a server makes a Runner for each request.
var browserLocks keylock.Table[string]

// absolute completes a path in the space. It is never opened on the host.
func (r Runner) absolute(given string) string {
	info := r.Space.Info()
	home := path.Join("/home", string(info.User))
	if info.User == protocol.UserRoot {
		home = "/root"
	}
	resolved, _ := protocol.ResolvePath(given, info.Workdir, home) // the browser finds no file with such a name
	return cmp.Or(resolved, path.Join(info.Workdir, given))
}
