package mockguest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

var caller = space.Caller{KeyID: "key"}

// A mock plays a guest on its end of the connection.
type mock func(net.Conn)

// A backend starts a mock in place of a sandbox. A space keeps the one that it first got.
type backend struct {
	sandbox.Backend
	next  mock
	mocks sync.Map
}

func (*backend) Traits() sandbox.Traits                 { return sandbox.Traits{Backend: "mock", DefaultImage: "mock"} }
func (*backend) CheckHealthy() error                    { return nil }
func (*backend) Images() sandbox.Images                 { return images{} }
func (*backend) Kept(context.Context) ([]string, error) { return nil, nil }
func (*backend) Remove(context.Context, string) error   { return nil }

func (b *backend) Start(_ context.Context, id string, _ sandbox.Spec) (sandbox.Sandbox, error) {
	m, known := b.mocks.Load(id)
	if !known {
		m, _ = b.mocks.LoadOrStore(id, b.next)
	}
	ours, theirs := net.Pipe()
	go m.(mock)(theirs)
	client, err := guestclient.NewClient(ours)
	return box{client: client}, err
}

type images struct{ sandbox.Images }

func (i images) Provided(string) sandbox.Catalog            { return i }
func (images) Snapshots(context.Context) ([]string, error)  { return nil, nil }
func (images) RemoveSnapshot(context.Context, string) error { return nil }

func (images) Resolve(_ context.Context, name string) (string, error) {
	if name != "mock" {
		return "", protocol.Errorf(protocol.CodeImageNotFound, "no image %s", name)
	}
	return name, nil
}

type box struct {
	sandbox.Sandbox
	client *guestclient.Client
}

func (b box) Guest() *guestclient.Client { return b.client }
func (box) Keep(context.Context) error   { return nil }
func (b box) Stop(context.Context) error { return b.client.Close() }

func (b box) Snapshot(ctx context.Context, id string) (sandbox.Image, error) {
	return sandbox.Image{ID: id}, b.client.Freeze(ctx, func() error { return nil })
}

// A fixture is the real service, on a real database.
type fixture struct {
	*space.Service
	t       *testing.T
	backend *backend
	grants  []string
}

// simulate runs a test, and closes the service. synctest fails it if any goroutine is then left.
func simulate(t *testing.T, options space.Options, test func(*fixture)) {
	runtime.GC() // twice, to empty the pool of the last simulation's timers
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		var err error
		options.Dir, err = datadir.Open(t.TempDir())
		must(t, err)
		options.Owner, err = options.Dir.NewOwner()
		must(t, err)
		defer func() { must(t, options.Owner.Release()) }()
		options.Store, err = store.Open(t.Context(), options.Dir.Path("spaces.db"))
		must(t, err)
		defer func() { must(t, options.Store.Close()) }()
		f := &fixture{t: t, backend: new(backend), grants: []string{"http"}}
		options.Backend = f.backend
		f.Service, err = space.New(t.Context(), options)
		must(t, err)
		defer time.Sleep(5 * time.Minute) // a mock may be asleep
		defer f.close()
		test(f)
	})
}

func (f *fixture) close() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	f.promptly("closing the service", func() error { return f.Close(ctx) })
}

// create returns a space with no network. Its path rule and its capability make the host ask all that it can.
func (f *fixture) create(m mock) string {
	f.backend.next = m
	options := protocol.SpaceOptions{TTLSeconds: new(int64(0)), Capabilities: f.grants}
	options.PolicyOverrides.Network.Enabled = new(false)
	options.PolicyOverrides.Filesystem.BlockedPaths = []string{"*.secret"}
	created, err := f.Create(f.t.Context(), caller, options)
	must(f.t, err)
	return created.ID()
}

// restart gives a space a new guest, which has been asked nothing.
func (f *fixture) restart(id string) {
	f.promptly("pausing the space", func() error { return errOf(f.space(id).Pause(f.t.Context())) })
	_, _ = f.space(id).Files().Stat(f.t.Context(), "..") // it wakes the space before it refuses the path
}

func (f *fixture) destroy(id string) {
	f.promptly("destroying the space", func() error { return errOf(f.Destroy(f.t.Context(), caller, id)) })
}

func (f *fixture) promptly(what string, do func() error) {
	f.t.Helper()
	began := time.Now()
	if err := do(); err != nil || time.Since(began) > 10*time.Second {
		f.t.Errorf("%s took %s: %v", what, time.Since(began), err)
	}
}

var (
	errHung     = errors.New("the call hung")
	errLeft     = protocol.Errorf(protocol.CodeConflict, "the caller left")
	negativeNum = regexp.MustCompile(`"\w+":-\d`)
)

// try makes a call, which must end by itself, with what the API can send and is no 500.
func (f *fixture) try(what string, call func(context.Context) (any, error)) error {
	f.t.Helper()
	ctx, cancel := context.WithCancelCause(f.t.Context())
	defer cancel(nil)
	defer time.AfterFunc(15*time.Minute, func() { cancel(errHung) }).Stop()
	result, err := call(ctx)
	failure, typed := errors.AsType[*protocol.Error](err)
	switch encoded, unsendable := json.Marshal(result); {
	case ctx.Err() != nil:
		f.t.Errorf("%s: it hung", what)
	case err != nil &&
		(!typed || failure.Code.HTTPStatus() == http.StatusInternalServerError ||
			failure.Message == "" || len(failure.Message) > 16<<10):
		f.t.Errorf("%s: got the error %T %.200q", what, err, err)
	case err == nil && (unsendable != nil || negativeNum.Match(encoded)):
		f.t.Errorf("%s: got %.400s, %v", what, encoded, unsendable)
	}
	return err
}

// An answer is what a mock does with one call. The call is closed afterwards.
type answer func(request wire.Request, stream *wire.Stream, session *yamux.Session)

func sessionOf(conn net.Conn) *yamux.Session {
	session, _ := yamux.Server(conn, wire.MuxConfig()) // the settings are valid
	return session
}

func answering(reply answer) mock {
	return func(conn net.Conn) { serve(sessionOf(conn), reply) }
}

func serve(session *yamux.Session, reply answer) {
	for {
		conn, err := session.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			stream := wire.NewStream(conn, wire.MaxRequest)
			var request wire.Request
			if stream.ReceiveRequest(&request) == nil {
				reply(request, stream, session)
			}
		}()
	}
}

// soundly answers as a real guest could.
func soundly(request wire.Request, stream *wire.Stream, _ *yamux.Session) {
	var result any
	file := wire.FileInfo{Path: "file", Size: 1}
	switch request.Method {
	case wire.Resolve:
		result = []byte(request.File.Path)
	case wire.List:
		_ = listed(file).send(stream)
	case wire.Unpack:
		result = 0 // as if a link were in the way
	case wire.Read:
		_ = stream.SendJSON(wire.KindItem, file)
		_ = stream.Send(wire.KindData, []byte("a"))
	case wire.Write:
		result, _ = io.Copy(io.Discard, stream.Reader())
	case wire.WriteProcess:
		result = len(request.Process.Data)
	case wire.ReadProcess:
		result = wire.ProcessInfo{Exit: new(wire.Exit)}
	case wire.Freeze, wire.Dial:
		_ = stream.Send(wire.KindItem, nil)
		_, _, _ = stream.Receive()
		if request.Method == wire.Dial {
			_ = stream.Send(wire.KindEnd, nil)
		}
	default:
	}
	_ = stream.Reply(result, nil)
}

// on answers one method so, and the others soundly.
func on(method wire.Method, reply answer) answer {
	return func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
		if request.Method == method {
			reply(request, stream, session)
		} else {
			soundly(request, stream, session)
		}
	}
}

// heap returns the bytes that are in use once all has settled.
func heap() int64 {
	synctest.Wait()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

var must = expecttest.Must

func errOf[T any](_ T, err error) error { return err }

func codeOf(err error) protocol.Code {
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return failure.Code
	}
	return ""
}

func (f *fixture) space(id string) space.Space {
	f.t.Helper()
	found, err := f.Space(context.Background(), caller, id)
	must(f.t, err)
	return found
}
