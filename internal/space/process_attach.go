package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// An Attachment leads to the streams of one process. It holds nothing, so it
// delays neither a pause nor a shutdown, which end its calls: an open browser tab must hold up neither.
// Its methods may run at once.
type Attachment struct {
	space  *space
	client *guestclient.Client
	info   wire.ProcessInfo
	// read says which stream to read, and from where.
	read wire.ProcessCall
}

func (p Processes) find(ctx context.Context, client *guestclient.Client, id string, from int64) (*Attachment, error) {
	info, err := client.AskProcess(ctx, wire.GetProcess, wire.ProcessCall{ID: id})
	printed := info.Printed
	if p.stderr {
		printed = info.PrintedStderr
	}
	switch {
	case err != nil:
	case p.stderr && !info.SeparateStderr:
		err = protocol.Invalid("stream",
			"process %s has its stderr in its output; to read them apart, start it with separateStderr", id)
	case from < 0 || from > printed:
		err = protocol.Invalid("from",
			"must be from 0 to %d, which is how many bytes the process has printed, not %d", printed, from)
	}
	info.ID = id
	return &Attachment{p.space, client, info, wire.ProcessCall{ID: id, From: from, Stderr: p.stderr}}, err
}

// Attach returns the streams of a process, with its output from an offset on.
// A terminal must still be allowed by the policy.
func (p Processes) Attach(ctx context.Context, id string, from int64) (*Attachment, error) {
	return withGuest(ctx, p.space, func(client *guestclient.Client) (*Attachment, error) {
		attached, err := p.find(ctx, client, id, from)
		if err != nil {
			return nil, err
		}
		if attached.info.Terminal {
			err = p.space.policy().Terminal().Err()
		}
		p.space.auditDecision(attached.auditEntry("attach"), err)
		return attached, err
	})
}

func (a *Attachment) auditEntry(action string) protocol.AuditEntry {
	return protocol.AuditEntry{Action: action, Target: a.info.Label, OperationID: a.info.ID}
}

// Follow hands receive the output as it comes, each piece with the size of the
// gap before it, and returns the exit code. data is valid until receive returns.
func (a *Attachment) Follow(ctx context.Context, receive func(data []byte, dropped int64) error) (int, error) {
	info, err := a.follow(ctx, receive)
	if err != nil {
		return 0, err
	}
	return info.Exit.Code, nil
}

func (a *Attachment) follow(ctx context.Context, receive func([]byte, int64) error) (wire.ProcessInfo, error) {
	ctx, cancel := a.space.within(ctx)
	defer cancel(nil)
	read := a.read
	read.Follow = true
	info, err := a.client.ReadProcess(ctx, read, receive)
	return info, a.explain(err)
}

// explain does not advise another try once the guest is gone, since the process went with it.
func (a *Attachment) explain(err error) error {
	if errors.Is(err, guestclient.ErrGone) && a.space.life.Err() == nil {
		return protocol.Errorf(protocol.CodeProcessNotFound,
			"process %s is gone, since space %s was paused or its sandbox stopped; start it again",
			a.info.ID, a.space.id)
	}
	return a.space.explain(err)
}

// write judges each piece anew, since the policy may have changed.
func (a *Attachment) write(ctx context.Context, data []byte, thenClose bool) (int, error) {
	if len(data) > 0 {
		if err := a.space.policy().Input(a.info.Terminal || a.info.RunsInput).Err(); err != nil {
			a.space.auditDecision(a.auditEntry("input"), err)
			return 0, err
		}
	}
	if err := a.space.wakeIfFrozen(ctx); err != nil {
		return 0, err
	}
	return a.client.WriteProcess(ctx, a.info.ID, data, thenClose)
}

// Write waits until the process has taken all of data.
func (a *Attachment) Write(ctx context.Context, data []byte) error {
	for len(data) > 0 {
		taken, err := a.write(ctx, data[:min(len(data), wire.ChunkSize)], false)
		if err != nil {
			return a.unlessEnded(err)
		}
		data = data[taken:]
	}
	return nil
}

// CloseInput ends the process's input. On a terminal it types Ctrl-D.
func (a *Attachment) CloseInput(ctx context.Context) error {
	_, err := a.write(ctx, nil, true)
	return a.unlessEnded(err)
}

// Resize changes the size of the process's terminal.
func (a *Attachment) Resize(ctx context.Context, size protocol.TerminalSize) error {
	if err := size.Validate(); err != nil {
		return err
	}
	_, err := a.client.AskProcess(ctx, wire.ResizeProcess, wire.ProcessCall{
		ID: a.info.ID, Cols: uint16(size.Cols), Rows: uint16(size.Rows),
	})
	return a.unlessEnded(err)
}

// unlessEnded drops what was typed too late, so that Follow gets to tell how the process ended.
func (a *Attachment) unlessEnded(err error) error {
	if wire.HasReason(err, wire.Ended) || wire.HasReason(err, wire.NoProcess) {
		return nil
	}
	return a.explain(err)
}

// Write writes to a process's input, and returns how many bytes that was.
// If the process does not take them soon, the error says how many it took.
func (p Processes) Write(ctx context.Context, id string, input protocol.ProcessInput) (int, error) {
	data, err := input.Bytes()
	if err != nil {
		return 0, err
	}
	return withGuest(ctx, p.space, func(client *guestclient.Client) (int, error) {
		attached, err := p.find(ctx, client, id, 0)
		if err != nil {
			return 0, err
		}
		taken, err := attached.write(ctx, data, input.Close)
		if err == nil && taken < len(data) {
			stalled := protocol.Errorf(protocol.CodeConflict,
				"process %s took %d of %d bytes in %s, and is not reading the rest; send the rest later",
				id, taken, len(data), wire.InputTimeout)
			stalled.Details = map[string]any{"bytesWritten": taken}
			return 0, stalled
		}
		return taken, err
	})
}
