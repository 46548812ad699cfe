package wire_test

import (
	"errors"
	"io"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

func TestAReplyArrivesThoughItsSenderLeftMessagesUnread(t *testing.T) {
	ours, file, err := wire.NewChannel()
	if err != nil {
		t.Fatal(err)
	}
	defer ours.Close()
	theirs := wire.Channel{File: file}
	if err := errors.Join(ours.Send("unread"), theirs.Reply(unix.EPERM), theirs.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := ours.Await(); !errors.Is(err, unix.EPERM) {
		t.Errorf("got %v, want the reply", err)
	}
	if _, err := ours.Await(); !errors.Is(err, io.EOF) {
		t.Errorf("after the reply got %v, want the end", err)
	}
}
