//go:build linux

package guest

import (
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/wire"
)

func TestAnAnswerWaitsForASlowReader(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	hostEnd, guestEnd := net.Pipe()
	host, err := wire.NewSession(hostEnd, yamux.Client)
	must(err)
	defer host.Close()
	session, err := wire.NewSession(guestEnd,
		func(conn io.ReadWriteCloser, config *yamux.Config) (*yamux.Session, error) {
			config.StreamCloseTimeout = time.Nanosecond
			return yamux.Server(conn, config)
		})
	must(err)
	go serveCalls(session, new(sync.WaitGroup),
		func(*wire.Session, *wire.Stream, wire.Request) (any, error) { return nil, nil })

	var unread []*wire.Stream
	for range 200 {
		conn, err := host.OpenStream()
		must(err)
		stream := wire.NewStream(conn, wire.MaxReply)
		must(stream.SendJSON(wire.KindRequest, wire.Request{Method: wire.Ping}))
		unread = append(unread, stream)
	}
	for _, stream := range unread {
		if kind, _, err := stream.Receive(); err != nil || kind != wire.KindResult {
			t.Fatalf("got kind %d, %v", kind, err)
		}
	}
}
