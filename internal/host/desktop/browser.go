package desktop

import (
	"context"
	_ "embed"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// DevToolsPort is where the browser listens in its space. Like the desktop's
// other ports, it lies above the kernel's ephemeral range, and above those that programs usually choose.
const DevToolsPort = 61222

var (
	//go:embed services/browser.sh
	browserScript string
	//go:embed services/browser.json
	browserSettings string
	//go:embed services/openbox.xml
	windowSettings string

	browser = service{
		name: "browser", port: DevToolsPort, script: browserScript, settings: browserSettings, windows: windowSettings,
	}
)

// HasBrowser reports whether the space has Chromium, and a policy that lets it
// be looked for. It runs one short command, which shows only in the audit log.
func HasBrowser(ctx context.Context, target host.Space) (bool, error) {
	return hasBrowser(ctx, probeIn(target))
}

// WouldHaveBrowser is HasBrowser for a space that is yet to be made. It costs a sandbox.
func WouldHaveBrowser(ctx context.Context, spaces host.Host, options protocol.SpaceOptions) (bool, error) {
	return hasBrowser(ctx, probeInNewSpace(spaces, options))
}

func hasBrowser(ctx context.Context, run probe) (bool, error) {
	lacking, err := missingRequirements(ctx, run, "a browser", browserRequirements)
	if code := protocol.CodeOf(err); code == protocol.CodePolicyDenied || code == protocol.CodeNotSupported {
		return false, nil
	}
	return err == nil && len(lacking) == 0, err
}

// StartBrowser returns once DevToolsPort listens. The browser is on the display
// where the image has one, and else headless. Calls may be repeated and may run
// at once, but each leaves a process in the space's list, so try the port first.
func StartBrowser(ctx context.Context, target host.Space, approve space.Approver) error {
	return browser.start(ctx, target, approve)
}
