package guest

import (
	"context"
	"net"
	"testing"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/guest/wire"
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
	client.Serve(Handlers{wire.Lookup: func(context.Context, wire.Request, *wire.Stream) (any, error) { return nil, nil }})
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
