package desktop

import (
	"context"
	_ "embed"
	"errors"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// DevToolsPort is where the browser listens in its space. Like the desktop's
// other ports, it lies above those that the kernel hands out or a program usually asks for.
const DevToolsPort = 61222

// A Space is one space, in this process or on a server. Its methods may run at once.
type Space interface {
	StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error)
	ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error)
	DeleteProcess(ctx context.Context, id string) error
}

var (
	//go:embed services/browser.sh
	browserScript string
	//go:embed services/browser.json
	browserSettings string
	//go:embed services/openbox.xml
	windowSettings string

	browser = service{name: "browser", port: DevToolsPort, script: browserScript, settings: browserSettings, windows: windowSettings}
)

// HasBrowser reports whether the space has Chromium, and a policy that lets it
// be looked for. It runs one short command, which shows only in the audit log.
func HasBrowser(ctx context.Context, target Space) (bool, error) {
	return hasBrowser(ctx, probeIn(target))
}

// WouldHaveBrowser is HasBrowser for a space that is yet to be made. It costs a
// sandbox, so do not ask it of the standard image, which has none.
func WouldHaveBrowser(ctx context.Context, once OneShot) (bool, error) {
	return hasBrowser(ctx, once.probe)
}

func hasBrowser(ctx context.Context, run probe) (bool, error) {
	lacking, err := missing(ctx, run, "a browser", browserNeeds)
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && (refusal.Code == protocol.CodePolicyDenied || refusal.Code == protocol.CodeNotSupported) {
		return false, nil
	}
	return err == nil && len(lacking) == 0, err
}

// StartBrowser returns once DevToolsPort listens. The browser is on the display
// where the image has one, and else headless. Calls may be repeated and may run
// at once, but each leaves a process in the space's list, so try the port first.
func StartBrowser(ctx context.Context, target Space, approve space.Approver) error {
	return browser.start(ctx, target, approve)
}
