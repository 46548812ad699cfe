package desktop

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	readyLine = "\ndesktop: ready\n"
	// startTimeout allows for a space with a small CPU limit on a busy machine.
	startTimeout = 3 * time.Minute
	pollInterval = 50 * time.Millisecond
	// logTail is how many bytes of a service's output its error shows.
	logTail = 1200
)

//go:embed services/supervise.sh
var supervisor string

// A service is one process of a space, which keeps the programs behind a port running.
type service struct {
	name   string
	port   int
	script string
	// settings and windows are the content of files that script writes.
	settings, windows string
}

// start returns once the port listens. Where the service runs already, the new process only waits for that.
func (s service) start(ctx context.Context, target host.Space, approve space.Approver) error {
	// The script is in a variable, and not on the command line, so that a user's `pkill -f chromium` does not
	// kill the supervisor. The policy judges it there all the same.
	process, err := target.StartProcess(ctx, protocol.ProcessOptions{
		Command: `eval "$DESKTOP_SCRIPT" # the desktop's ` + s.name,
		Env: map[string]string{
			"DESKTOP_SCRIPT": supervisor + s.script, "DESKTOP_PORT": strconv.Itoa(s.port),
			"DESKTOP_SETTINGS": s.settings, "DESKTOP_WINDOWS": s.windows,
		},
	}, approve)
	if err != nil {
		return err
	}
	var piece protocol.ProcessOutput
	var log string
	deadline := time.Now().Add(startTimeout)
	for {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		piece, err = target.ReadProcess(ctx, process.ID, piece.Next)
		if err != nil {
			return err
		}
		log += piece.Output
		if strings.Contains(log, readyLine) {
			return nil
		}
		log = log[max(0, len(log)-logTail):]
		tail := strings.TrimSpace(strings.ToValidUTF8(log, ""))
		switch {
		case piece.ExitCode != nil:
			return protocol.Errorf(protocol.CodeConflict,
				"the %s cannot start in this space; see that it has memory, processes and disk to spare. "+
					"Its output ends:\n%s", s.name, tail)
		case time.Now().After(deadline):
			return protocol.Errorf(protocol.CodeConflict,
				"the %s is not ready after %s; ask again, or give the space more CPU or memory. Its output ends:\n%s",
				s.name, startTimeout, tail)
		}
	}
}
