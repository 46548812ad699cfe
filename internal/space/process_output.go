package space

import (
	"context"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// A cutter makes pieces of a process's output that split no character.
type cutter struct {
	// next is the offset of pending, and dropped is the size of the gap before it.
	next, dropped int64
	pending       []byte
}

func (c *cutter) add(data []byte, dropped int64) {
	if dropped > 0 {
		// The characters at both edges of a gap may be halves.
		skipped := brokenStart(data)
		data, dropped = data[skipped:], dropped+int64(skipped+len(c.pending))
		c.next, c.dropped, c.pending = c.next+dropped, c.dropped+dropped, c.pending[:0]
	}
	c.pending = append(c.pending, data...)
}

// cut leaves an unfinished character for later, unless nothing more will come.
func (c *cutter) cut(last bool) protocol.ProcessOutput {
	size := len(c.pending)
	if !last {
		size = wholePrefix(c.pending)
	}
	piece := protocol.ProcessOutput{Next: c.next + int64(size), Dropped: c.dropped}
	piece.Output, piece.OutputBase64 = asText(c.pending[:size])
	c.next, c.dropped, c.pending = piece.Next, 0, append(c.pending[:0], c.pending[size:]...)
	return piece
}

// ReadProcess returns all that is kept of a process's output from an offset on. It does not wait for more.
func (s *Service) ReadProcess(ctx context.Context, caller Caller, spaceID, id string, from int64) (protocol.ProcessOutput, error) {
	return withProcesses(ctx, s, caller, spaceID, func(sp *space, client *guestclient.Client) (protocol.ProcessOutput, error) {
		if _, err := sp.findProcess(ctx, client, id, from); err != nil {
			return protocol.ProcessOutput{}, err
		}
		pieces := cutter{next: from}
		info, err := client.ReadProcess(ctx, id, from, false, func(data []byte, dropped int64) error {
			pieces.add(data, dropped)
			return nil
		})
		piece := pieces.cut(info.Exit != nil)
		piece.ExitCode = processOf(info).ExitCode
		return piece, err
	})
}

// A Follower gets a process's output as it comes.
type Follower struct {
	// Started, if set, is called once the request has been accepted.
	Started func()
	// Output ends the following if it fails. A slow one misses output, and slows nothing.
	Output func(protocol.ProcessOutput) error
}

// FollowProcess follows a process's output from an offset on, and returns the process as it ended.
func (s *Service) FollowProcess(ctx context.Context, caller Caller, spaceID, id string, from int64, follower Follower) (protocol.Process, error) {
	attached, err := withProcesses(ctx, s, caller, spaceID, func(sp *space, client *guestclient.Client) (*Attachment, error) {
		return sp.findProcess(ctx, client, id, from)
	})
	if err != nil {
		return protocol.Process{}, err
	}
	if follower.Started != nil {
		follower.Started()
	}
	pieces := cutter{next: from}
	send := func(last bool) error {
		if piece := pieces.cut(last); piece.Output != "" || piece.Dropped > 0 {
			return follower.Output(piece)
		}
		return nil
	}
	info, err := attached.follow(ctx, func(data []byte, dropped int64) error {
		pieces.add(data, dropped)
		return send(false)
	})
	if err != nil {
		return protocol.Process{}, err
	}
	return processOf(info), send(true)
}
