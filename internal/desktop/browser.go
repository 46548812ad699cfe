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

// A Runner carries out messages in a space.
type Runner interface {
	// Run never leaves a run waiting for approval.
	Run(ctx context.Context, message protocol.Message, observer space.Observer) (protocol.Run, error)
}

// A Space is one space, in this process or on a server. Its methods may run at once.
type Space interface {
	Runner
	StartProcess(ctx context.Context, options protocol.ProcessOptions, approve space.Approver) (protocol.Process, error)
	ReadProcess(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error)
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
// be looked for. It runs one short command.
func HasBrowser(ctx context.Context, target Runner) (bool, error) {
	lacking, err := missing(ctx, target, browserNeeds)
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
