package mockguest

import (
	"context"
	"io/fs"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

type frame struct {
	kind wire.Kind
	// content is sent as it is if it is a string, and otherwise as JSON.
	content any
}

func (f frame) send(stream *wire.Stream) error {
	if text, ok := f.content.(string); ok {
		return stream.Send(f.kind, []byte(text))
	}
	return stream.SendJSON(f.kind, f.content)
}

func says(frames ...frame) answer {
	return func(_ wire.Request, stream *wire.Stream, _ *yamux.Session) {
		for _, f := range frames {
			_ = f.send(stream)
		}
	}
}

// stalls neither reads nor closes the call after its frames.
func stalls(frames ...frame) answer {
	return func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
		says(frames...)(request, stream, session)
		<-session.CloseChan()
	}
}

// repeats sends the last frame for ever, with a pause between.
func repeats(pause time.Duration, frames ...frame) answer {
	return func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
		says(frames...)(request, stream, session)
		for frames[len(frames)-1].send(stream) == nil {
			time.Sleep(pause)
		}
	}
}

func result(content any) frame { return frame{wire.KindResult, content} }
func item(content any) frame   { return frame{wire.KindItem, content} }
func data(text string) frame   { return frame{wire.KindData, text} }

// impossible has the fields of every result that is an object.
const impossible = `{"Code":-9,"Duration":-9223372036854775808,"Printed":-1,"Exit":{"Code":-1,"Duration":9223372036854775807},
	"Started":"9999-12-31T23:59:59-23:00","StartedAt":"9999-12-31T23:59:59-23:00","Kernel":"\u0000","Exception":{},
	"Memory":-1,"Disk":-1,"CPU":-1000000000,"Threads":-1,"Ports":[-1,0,70000]}`

var (
	done       = result("null")
	farFuture  = time.Date(9999, 12, 31, 23, 59, 59, 0, time.FixedZone("", -23*3600))
	aDirectory = listed(wire.FileInfo{Path: "dir", Mode: fs.ModeDir | 0o755})
)

var badAnswers = map[string]answer{
	"nothing":               says(),
	"silence":               stalls(),
	"a start, then silence": stalls(item("")),
	"an unknown kind":       says(frame{200, "?"}),
	"a request":             says(frame{wire.KindRequest, wire.Request{Method: wire.Ping}}),
	"a huge frame":          says(data(strings.Repeat("a", wire.MaxReply+1))),
	"no JSON":               says(item("{"), result("{")),
	"null":                  says(done),
	"zero":                  says(result("0")),
	"a negative number":     says(result("-1")),
	"a relative path":       says(result([]byte("../\x00"))),
	"impossible values":     says(result(impossible)),
	"an impossible item":    says(item(impossible), done),
	"an impossible list":    says(result("[" + impossible + "]")),
	"a negative size":       says(result(wire.FileInfo{Size: -1})),
	"an impossible time":    says(result(wire.FileInfo{ModTime: farFuture, Mode: math.MaxUint32})),
	"a huge file": says(item(wire.FileInfo{Path: "file", Size: math.MaxInt64, ModTime: farFuture}),
		data("a"), done),
	"more than the size": says(item(wire.FileInfo{Path: "file", Size: 1}), data("ab"), done),
	"a NUL in a name":    says(item(wire.FileInfo{Path: "a\x00b", Mode: fs.ModeDir}), done),
	"a NUL in a link":    says(item(wire.FileInfo{Path: "link", Mode: fs.ModeSymlink, Target: "a\x00b"}), done),
	"an impossible gap":  says(item(int64(math.MaxInt64)), data("ab"), result(`{"Exit":{}}`)),
	"an empty failure":   says(frame{wire.KindFailure, "{}"}),
	"a huge failure": says(frame{
		wire.KindFailure, wire.Error{Reason: "new", Message: strings.Repeat("a", 20<<10)},
	}),
	"endless empty frames": repeats(5*time.Second, data("")),
	"a drip of data":       repeats(time.Minute, data("a")),
	"a drip of a file":     repeats(time.Minute, item(wire.FileInfo{Path: "file", Size: 1 << 20}), data("a")),
	"a drip of entries":    repeats(time.Minute, aDirectory),
	"endless starts":       repeats(5*time.Second, item("")),
}

// wrongly answers one method so. A command lasts, if its signals are what is answered wrongly.
func wrongly(method wire.Method, reply answer) answer {
	return func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
		if method == wire.Signal && request.Method == wire.Exec {
			stalls()(request, stream, session)
		}
		on(method, reply)(request, stream, session)
	}
}

func TestEveryCallEndsWellWhateverTheGuestAnswers(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		var spaces sync.WaitGroup
		for name, reply := range badAnswers {
			var current atomic.Pointer[answer]
			current.Store(new(answer(soundly)))
			id := f.create(answering(func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
				(*current.Load())(request, stream, session)
			}))
			spaces.Go(func() {
				for _, c := range f.calls(id) {
					var asked atomic.Bool
					current.Store(
						new(wrongly(c.method, func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
							asked.Store(true)
							reply(request, stream, session)
						})))
					f.restart(id)
					_ = f.try(c.name+", answered with "+name, c.make)
					if !asked.Load() {
						t.Errorf("%s did not call %s", c.name, c.method)
					}
				}
				f.destroy(id)
			})
		}
		spaces.Wait()
	})
}

func TestEveryCallSucceedsWithASoundGuest(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		for _, c := range f.calls(f.create(answering(soundly))) {
			if err := f.try(c.name, c.make); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
	})
}

func TestACellMayWaitLongForAnotherThatRuns(t *testing.T) {
	turn := func(turns chan struct{}) answer {
		return func(_ wire.Request, stream *wire.Stream, _ *yamux.Session) {
			turns <- struct{}{}
			defer func() { <-turns }()
			_ = item("").send(stream)
			time.Sleep(4 * time.Minute)
			_ = done.send(stream)
		}
	}
	simulate(t, space.Options{}, func(f *fixture) {
		id := f.create(answering(on(wire.RunCell, turn(make(chan struct{}, 1)))))
		cell := protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpCode, Code: "1", Timeout: 290_000}}}
		var cells sync.WaitGroup
		for range 3 {
			cells.Go(func() {
				if run, err := f.space(id).Run(f.t.Context(), cell, space.Observer{}); err != nil || !run.Succeeded() {
					t.Errorf("got %+v, %v", run, err)
				}
			})
		}
		cells.Wait()
	})
}

func TestAStalledCallHoldsUpNeitherDestructionNorShutdown(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		var pending sync.WaitGroup
		stall := func(i int) (id string) {
			method := f.calls("")[i].method
			id = f.create(answering(wrongly(method, stalls())))
			c := f.calls(id)[i]
			pending.Go(func() { _ = f.try(c.name, c.make) })
			synctest.Wait()
			return id
		}
		for i := range f.calls("") {
			f.destroy(stall(i))
			stall(i)
		}
		f.close()
		f.promptly("ending the calls", func() error { pending.Wait(); return nil })
	})
}

func TestAGuestThatNeverSaysWhetherItIsIdleKeepsNoOtherAwake(t *testing.T) {
	simulate(t, space.Options{Timeouts: space.Timeouts{IdleSleep: time.Minute}}, func(f *fixture) {
		f.create(deaf)
		f.create(answering(on(wire.Busy, stalls())))
		time.Sleep(time.Second)
		id := f.create(answering(soundly))
		time.Sleep(time.Minute + 15*time.Second)
		if view, err := f.Get(context.Background(), caller, id); err != nil || view.Status != "paused" {
			t.Errorf("got %s, %v", view.Status, err)
		}
	})
}
