package desktop

import (
	"cmp"
	"context"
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

// missing returns the names of the needs that the space does not meet.
func missing(ctx context.Context, target Space, needs []need) (names []string, _ error) {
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
