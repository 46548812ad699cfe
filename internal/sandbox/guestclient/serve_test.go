package guestclient

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/wire"
)

// connected returns a client, and the guest's end of its connection.
func connected(t *testing.T) (*Client, *yamux.Session) {
	ours, theirs := net.Pipe()
	client, err := NewClient(ours)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	session, err := yamux.Server(theirs, wire.MuxConfig())
	if err != nil {
		t.Fatal(err)
	}
	return client, session
}

func TestAGuestsCallsAreRefusedUnlessTheyAreServed(t *testing.T) {
	client, session := connected(t)
	expect := func(method wire.Method, want wire.Kind) {
		t.Helper()
		conn, err := session.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		stream := wire.NewStream(conn, wire.MaxReply)
		_ = stream.SendJSON(wire.KindRequest, wire.Request{Method: method}) // Receive fails if this does
		if kind, payload, err := stream.Receive(); kind != want {
			t.Errorf("%s: got kind %d, %q, %v", method, kind, payload, err)
		}
	}
	expect(wire.Lookup, wire.KindFailure)
	client.Serve(Handlers{
		wire.Lookup: func(context.Context, wire.Request, *wire.Stream) (any, error) { return nil, nil },
	})
	expect(wire.Lookup, wire.KindResult)
	expect(wire.Exec, wire.KindFailure)
}

func TestAGuestThatHoardsCallsIsHungUpOn(t *testing.T) {
	client, session := connected(t)
	for range 4 * maxGuestCalls {
		if _, err := session.Open(); err != nil {
			<-client.Done()
			return
		}
	}
	t.Error("the host took every call")
}

// A slowToClose connection holds a session halfway through closing.
type slowToClose struct {
	net.Conn
	release <-chan struct{}
}

func (c slowToClose) Close() error {
	<-c.release
	return c.Conn.Close()
}

func TestACallStopsReadingOnceTheSessionStartsToClose(t *testing.T) {
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	client, err := NewClient(slowToClose{ours, t.Context().Done()})
	if err != nil {
		t.Fatal(err)
	}
	call, err := client.open(t.Context(), wire.Request{Method: wire.Ping})
	if err != nil {
		t.Fatal(err)
	}
	go client.Close()
	if _, _, err := call.Receive(); err == nil {
		t.Error("the call got an answer")
	}
}
