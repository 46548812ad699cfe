package guestclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/agent-spaces/spaces/internal/wire"
)

// ErrOtherSettings is the refusal of a Join that differs from the guest's first.
var ErrOtherSettings = errors.New("the guest was started with other settings")

// Join takes over conn, which leads to a guest in a container.
func Join(ctx context.Context, conn io.ReadWriteCloser, join wire.Join) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	var joined wire.Joined
	err := handshake(wire.NewStream(conn, wire.MaxReply), join, &joined)
	if !stop() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	client, err := NewClient(conn)
	if err == nil {
		client.ignoresUsers = !joined.Users
	}
	return client, err
}

func handshake(stream *wire.Stream, join wire.Join, joined *wire.Joined) error {
	sendErr := stream.SendJSON(wire.KindRequest, join)
	// Even after a failure to send, since what comes back tells why.
	kind, payload, err := stream.Receive()
	if err != nil {
		return err
	}
	if kind == wire.KindResult {
		_ = json.Unmarshal(payload, joined) // what a guest does not say, it cannot do
		return sendErr
	}
	failure := new(wire.Error)
	if kind != wire.KindFailure || json.Unmarshal(payload, failure) != nil {
		return fmt.Errorf("the guest answered with a frame of kind %d", kind)
	}
	if failure.Reason == wire.Denied {
		return ErrOtherSettings
	}
	return errors.New(failure.Message)
}

// Outlive has a guest in a container go on, with its processes, when the connection ends.
func (c *Client) Outlive(ctx context.Context) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.Outlive}, nil)
}

// Halt returns once a guest in a container has ended every process. The calls
// in progress get no answer, and the guest ends with the connection.
func (c *Client) Halt(ctx context.Context) error {
	return c.roundTrip(ctx, wire.Request{Method: wire.Halt}, nil)
}

// ApparentSize asks a guest in a container for the full length of the files that the space has written.
func (c *Client) ApparentSize(ctx context.Context) (size int64, err error) {
	err = c.roundTrip(ctx, wire.Request{Method: wire.ApparentSize}, &size)
	return size, err
}
