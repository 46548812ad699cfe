package space

import (
	"context"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space/output"
	"github.com/agent-spaces/spaces/protocol"
)

// Stderr returns the same processes, but their Read, Follow and Attach give the stderr of one that keeps it apart.
func (p Processes) Stderr() Processes { return Processes{p.space, true} }

// Read returns all that is kept of a process's output from an offset on. It does not wait for more.
func (p Processes) Read(ctx context.Context, id string, from int64) (protocol.ProcessOutput, error) {
	return withGuest(ctx, p.space, func(client *guestclient.Client) (protocol.ProcessOutput, error) {
		attached, err := p.find(ctx, client, id, from)
		if err != nil {
			return protocol.ProcessOutput{}, err
		}
		pieces := output.NewChunker(from)
		info, err := client.ReadProcess(ctx, attached.read, func(data []byte, dropped int64) error {
			pieces.Add(data, dropped)
			return nil
		})
		piece := pieces.Cut(info.Exit != nil)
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

// Follow follows a process's output from an offset on, and returns the process as it ended.
func (p Processes) Follow(ctx context.Context, id string, from int64, follower Follower) (protocol.Process, error) {
	attached, err := withGuest(ctx, p.space, func(client *guestclient.Client) (*Attachment, error) {
		return p.find(ctx, client, id, from)
	})
	if err != nil {
		return protocol.Process{}, err
	}
	if follower.Started != nil {
		follower.Started()
	}
	pieces := output.NewChunker(from)
	send := func(last bool) error {
		if piece := pieces.Cut(last); piece.Output != "" || piece.Dropped > 0 {
			return follower.Output(piece)
		}
		return nil
	}
	info, err := attached.follow(ctx, func(data []byte, dropped int64) error {
		pieces.Add(data, dropped)
		return send(false)
	})
	if err != nil {
		return protocol.Process{}, err
	}
	return processOf(info), send(true)
}
