package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

var (
	errShutdown  = protocol.Errorf(protocol.CodeUnavailable, "the service is shutting down; try again once it is back")
	errCancelled = errors.New("the run was cancelled")
	errNoStore   = errors.New("a lasting space needs a store")
)

func spaceNotFound(id string) error {
	return protocol.Errorf(protocol.CodeSpaceNotFound, "space %.80q not found; check the id and the API key", id)
}

func spaceEnded(id, how string) error {
	return protocol.Errorf(protocol.CodeSpaceNotFound, "space %s %s; create a new one", id, how)
}

func runNotFound(spaceID, runID string) error {
	return protocol.Errorf(protocol.CodeRunNotFound, "space %s has no run %.80q", spaceID, runID)
}

// explain turns the error of a call to a space's guest into one for the caller.
func (sp *space) explain(err error) error {
	if denied, ok := errors.AsType[denial](err); ok {
		return denied.forCaller()
	}
	if declined, ok := errors.AsType[*wire.Error](err); ok {
		return &protocol.Error{Code: codeOf(declined.Reason), Message: declined.Message}
	}
	if !errors.Is(err, guestclient.ErrGone) {
		return err
	}
	cause := context.Cause(sp.life)
	if cause == nil {
		cause = protocol.Errorf(protocol.CodeUnavailable, "%v; %s", err, sp.afterCrash())
	}
	if sp.startsAgain() {
		return Interrupted{cause}
	}
	return cause
}

// Interrupted is the failure of a request whose sandbox ended under it, in a
// space that starts again. A repeat there could do the same thing twice.
type Interrupted struct{ error }

func (i Interrupted) Unwrap() error { return i.error }

func (sp *space) startsAgain() bool { return sp.kind == lasting || sp.kind == detached }

// afterCrash tells the caller what the death of the guest leaves it with.
func (sp *space) afterCrash() string {
	if sp.startsAgain() {
		return "its files are kept and it starts again on the next use, so try again"
	}
	return "its files were temporary and are gone, so try again in a new space"
}

func codeOf(reason wire.Reason) protocol.Code {
	switch reason {
	case wire.NotFound:
		return protocol.CodeFileNotFound
	case wire.NoProcess:
		return protocol.CodeProcessNotFound
	case wire.Exists, wire.NotEmpty, wire.Ended, wire.Exhausted:
		return protocol.CodeConflict
	case wire.Denied:
		return protocol.CodeForbidden
	case wire.DiskFull:
		return protocol.CodeTooLarge
	default:
		return protocol.CodeValidation
	}
}

func declinedFor(err error, reason wire.Reason) bool {
	declined, ok := errors.AsType[*wire.Error](err)
	return ok && declined.Reason == reason
}
