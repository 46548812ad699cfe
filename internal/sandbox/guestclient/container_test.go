package guestclient

import (
	"net"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/wire"
)

func TestAGuestThatKnowsNoUsersIsNotAskedToActAsOne(t *testing.T) {
	hostEnd, guestEnd := net.Pipe()
	defer guestEnd.Close()
	go func() {
		handshake := wire.NewStream(guestEnd, wire.MaxRequest)
		if handshake.ReceiveRequest(new(wire.Join)) == nil {
			_ = handshake.Reply(nil, nil)
		}
	}()
	client, err := Join(t.Context(), hostEnd, wire.Join{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, execErr := client.Exec(t.Context(), Command{Script: "id", User: "nobody"})
	for _, err := range []error{execErr, client.As("nobody").Mkdir(t.Context(), "/tmp/d", 0)} {
		if err == nil || !strings.Contains(err.Error(), "pause and resume") {
			t.Errorf("got %v, want a refusal", err)
		}
	}
}
