package desktop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A need is something that an image must have.
type need struct {
	// name is that of Debian's package, where there is one.
	name string
	// test is a command that succeeds where the need is met.
	test string
}

var browserNeeds = []need{
	{"chromium", "command -v chromium || command -v chromium-browser"},
	{"bash", "command -v bash"},
	{"util-linux", "command -v flock"},
}

var desktopNeeds = append([]need{
	{"tigervnc-standalone-server", "command -v Xtigervnc"},
	{"openbox", "command -v openbox"},
	{"novnc", "test -e /usr/share/novnc/vnc.html"},
	{"websockify", "command -v websockify"},
	{"code-server", "command -v code-server"},
}, browserNeeds...)

// leastLimits let the browser show a page while the editor is open.
var leastLimits = protocol.Limits{MemoryMB: 768, Processes: 320, DiskMB: 256}

// check returns an error that names all that a space lacks for a desktop.
func check(ctx context.Context, target Space, limits protocol.Limits) error {
	lacking, err := missing(ctx, target, desktopNeeds)
	if err != nil {
		return err
	}
	var faults []string
	details := map[string]any{}
	if len(lacking) > 0 {
		details["missing"] = lacking
		faults = append(faults, "a desktop needs "+strings.Join(lacking, ", ")+
			", which this space's image lacks; install them, or use the image agent-spaces/desktop, made by: spaces image build desktop")
	}
	var small []string
	for _, limit := range []struct {
		field, flag string
		has, least  int
	}{
		{"memoryMb", "--memory %dm", limits.MemoryMB, leastLimits.MemoryMB},
		{"processes", "--processes %d", limits.Processes, leastLimits.Processes},
		{"diskMb", "--disk %dm", limits.DiskMB, leastLimits.DiskMB},
	} {
		if limit.has < limit.least {
			small = append(small, fmt.Sprintf("limits.%s of at least %d (%s), not %d", limit.field, limit.least, fmt.Sprintf(limit.flag, limit.least), limit.has))
		}
	}
	if len(small) > 0 {
		details["limits"] = leastLimits
		faults = append(faults, "a desktop needs "+strings.Join(small, ", and "))
	}
	if len(faults) == 0 {
		return nil
	}
	return &protocol.Error{Code: protocol.CodeNotSupported, Message: strings.Join(faults, "\n"), Details: details}
}

// missing returns the names of the needs that the space does not meet.
func missing(ctx context.Context, target Runner, needs []need) (names []string, _ error) {
	var script strings.Builder
	for _, need := range needs {
		script.WriteString("{ " + need.test + "; } >/dev/null || echo " + need.name + "\n")
	}
	run, err := target.Run(ctx, protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: script.String()}}}, space.Observer{})
	if err != nil {
		return nil, err
	}
	var event protocol.Event
	if len(run.Events) > 0 {
		event = run.Events[len(run.Events)-1]
	}
	switch {
	case event.Type == protocol.EventPolicyDenied:
		return nil, protocol.Errorf(protocol.CodePolicyDenied, "%s", event.Reason)
	case !event.Success:
		return nil, protocol.Errorf(protocol.CodeNotSupported, "cannot look for the desktop's programs in this space: %.300s",
			cmp.Or(event.Error, event.Message, event.Stderr, "the command did not finish"))
	}
	for _, need := range needs {
		if slices.Contains(strings.Fields(event.Stdout), need.name) {
			names = append(names, need.name)
		}
	}
	return names, nil
}
