package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

var (
	errShutdown  = protocol.Errorf(protocol.CodeUnavailable, "the service is shutting down; try again once it is back")
	errCancelled = errors.New("the run was cancelled")
)

func spaceNotFound(id string) error {
	return protocol.Errorf(protocol.CodeSpaceNotFound, "space %.80q not found; check the id and the API key", id)
}

func spaceEnded(id, how string) error {
	return protocol.Errorf(protocol.CodeSpaceNotFound, "space %s %s; create a new one", id, how)
}

// endOf says how a destroyed space came to its end.
func endOf(record store.Space) error {
	if lost := record.Interruption; lost != nil && lost.FilesLost {
		return spaceEnded(record.ID, "was lost with its files ("+lost.Reason+")")
	}
	if record.ExpiresAt != nil && !record.DestroyedAt.Before(*record.ExpiresAt) {
		return spaceEnded(record.ID, "has expired")
	}
	return spaceEnded(record.ID, "was destroyed")
}

// causeOr returns why ctx ended if it has, since err is then only a symptom.
func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

// explain turns the error of a call to a space's guest into one for the caller.
func (sp *space) explain(err error) error {
	if denied, ok := errors.AsType[policy.Denial](err); ok {
		return denied.ForCaller()
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return &protocol.Error{
			Code: codeOf(refusal.Reason), Message: refusal.Message, Details: detailsOf(refusal.Reason),
		}
	}
	if !errors.Is(err, guestclient.ErrGone) {
		return err
	}
	cause := context.Cause(sp.life)
	if cause == nil {
		cause = protocol.Errorf(protocol.CodeUnavailable, "%v; %s", err, sp.afterCrash())
	}
	if sp.kind.keepsFiles {
		return Interrupted{cause}
	}
	return cause
}

// Interrupted is the failure of a request whose sandbox ended under it, in a
// space that starts again. A repeat there could do the same thing twice.
type Interrupted struct{ error }

func (i Interrupted) Unwrap() error { return i.error }

// afterCrash tells the caller what the death of the guest leaves it with.
func (sp *space) afterCrash() string {
	if sp.kind.keepsFiles {
		return "its files are kept and it starts again on the next use, so try again"
	}
	return "its files were temporary and are gone, so try again in a new space"
}

var fileReasons = map[wire.Reason]protocol.FileReason{
	wire.NotFound: protocol.ReasonNotFound, wire.Exists: protocol.ReasonExists, wire.NotEmpty: protocol.ReasonNotEmpty,
	wire.IsDirectory: protocol.ReasonIsDirectory, wire.NotDirectory: protocol.ReasonNotDirectory,
	wire.Denied: protocol.ReasonPermissionDenied, wire.ReadOnly: protocol.ReasonReadOnly,
	wire.DiskFull: protocol.ReasonDiskFull,
}

// detailsOf returns the details of a guest's refusal, or nil unless that is about a file.
func detailsOf(reason wire.Reason) map[string]any {
	if public, ok := fileReasons[reason]; ok {
		return map[string]any{"reason": string(public)}
	}
	return nil
}

func codeOf(reason wire.Reason) protocol.Code {
	switch reason {
	case wire.NotFound:
		return protocol.CodeFileNotFound
	case wire.NoProcess:
		return protocol.CodeProcessNotFound
	case wire.Exists, wire.NotEmpty, wire.Ended, wire.Exhausted:
		return protocol.CodeConflict
	case wire.Denied, wire.ReadOnly:
		return protocol.CodeForbidden
	case wire.DiskFull:
		return protocol.CodeTooLarge
	default:
		return protocol.CodeValidation
	}
}
