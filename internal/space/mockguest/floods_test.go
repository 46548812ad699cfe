package mockguest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// The multiplexer's types of frame, and its flags.
const (
	muxData, muxWindow, muxPing, muxGoAway = 0, 1, 2, 3
	syn, ack, fin, rst                     = 1, 2, 4, 8
)

func mux(kind byte, flags uint16, id, length uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0, kind, 0, byte(flags)}, id), length)
}

func deaf(net.Conn) {}

// babbling reads nothing, and sends the frames.
func babbling(count uint32, frame func(i uint32) []byte) mock {
	return func(conn net.Conn) {
		for i := range count {
			if _, err := conn.Write(frame(i)); err != nil {
				return
			}
		}
	}
}

// draining also reads. Without that the multiplexer waits out a stream flood under a lock, which stops simulated time.
func draining(m mock) mock {
	return func(conn net.Conn) {
		go m(conn)
		_, _ = io.Copy(io.Discard, conn)
	}
}

// halfAFrame answers the first call with a part of a frame, and begins another that it never ends.
func halfAFrame(conn net.Conn) {
	if _, err := io.ReadFull(conn, make([]byte, 12)); err == nil {
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		_, _ = conn.Write(
			append(append(mux(muxData, ack, 1, 1), byte(wire.KindResult)), append(mux(muxData, 0, 1, 100), 0)...))
	}
}

func TestAGuestThatAbusesTheMultiplexerIsBounded(t *testing.T) {
	const flood = 5000
	simulate(t, space.Options{}, func(f *fixture) {
		for name, m := range map[string]mock{
			"never reads":     deaf,
			"never answers":   draining(deaf),
			"ends no frame":   halfAFrame,
			"sends noise":     babbling(1, func(uint32) []byte { return []byte("this is no multiplexer") }),
			"goes away":       babbling(1, func(uint32) []byte { return mux(muxGoAway, 0, 0, 0) }),
			"announces 4 GiB": babbling(1, func(uint32) []byte { return mux(muxData, syn, 2, 1<<32-1) }),
			"floods pings":    babbling(flood, func(i uint32) []byte { return mux(muxPing, syn, 0, i) }),
			"floods streams": draining(
				babbling(flood, func(i uint32) []byte { return mux(muxWindow, syn, 2+2*i, 0) })),
			"floods reset streams": draining(
				babbling(flood, func(uint32) []byte { return mux(muxWindow, syn|rst, 2, 0) })),
			"takes the host's ids": babbling(8, func(i uint32) []byte { return mux(muxWindow, syn|fin, 1+2*i, 0) }),
		} {
			before := runtime.NumGoroutine()
			id := f.create(m)
			synctest.Wait()
			if runtime.NumGoroutine() > before+500 {
				t.Errorf("a guest that %s costs %d goroutines", name, runtime.NumGoroutine()-before)
			}
			calls := f.calls(id)
			// This one holds the space's lock, which its destruction needs.
			f.promptly("a change of policy in a guest that "+name, func() error {
				return errOf(calls[len(calls)-1].make(f.t.Context()))
			})
			f.restart(id)
			if f.try("a guest that "+name, func(ctx context.Context) (any, error) {
				return f.space(id).Files().Stat(ctx, "file")
			}) == nil {
				t.Errorf("a guest that %s was believed", name)
			}
			f.destroy(id)
		}
	})
}

// opening opens calls of the host, and closes none.
func opening(count int, use func(*wire.Stream)) mock {
	return func(conn net.Conn) {
		session := sessionOf(conn)
		go serve(session, soundly)
		time.Sleep(time.Second) // the host has its handlers by then
		for range count {
			call, err := session.Open()
			if err != nil {
				return
			}
			go use(wire.NewStream(call, wire.MaxReply))
		}
	}
}

func TestCallsThatAGuestOpensAndAbandonsAreBoundedAndEnd(t *testing.T) {
	asks := func(method wire.Method, target *wire.Target, then ...frame) func(*wire.Stream) {
		return func(stream *wire.Stream) {
			says(append([]frame{{wire.KindRequest, wire.Request{Method: method, Target: target}}}, then...)...)(
				wire.Request{}, stream, nil)
		}
	}
	const tool = `socket {"capability":"other","tool":"none"}` + "\n"
	uses := []func(*wire.Stream){
		func(*wire.Stream) {},
		func(stream *wire.Stream) { _ = stream.Send(wire.KindRequest, []byte("{")) },
		func(stream *wire.Stream) { _ = stream.Send(wire.KindResult, nil) },
		asks(wire.Exec, nil),
		asks(wire.Lookup, nil),
		asks(wire.Lookup, &wire.Target{Host: strings.Repeat("a.", 2000) + "invalid"}),
		asks(wire.Connect, nil),
		asks(wire.Connect, &wire.Target{Host: "\x00", Port: -1}),
		asks(wire.Connect, &wire.Target{Host: "blocked.invalid", Port: 80}, data("a")),
		asks(wire.Proxy, nil),
		asks(wire.Proxy, nil, data("GET http://blocked.invalid/ HTTP/1.1\r\nA: ")),
		asks(wire.Proxy, nil, data("CONNECT blocked.invalid:443 HTTP/1.1\r\n\r\n"), item("")),
		asks(wire.Proxy, nil, data(strings.Repeat("a", 70<<10))),
		asks(wire.CallTools, nil),
		asks(wire.CallTools, nil, data("socket {")),
		asks(wire.CallTools, nil, data("\n"), data(tool), data(tool), item("")),
	}
	simulate(t, space.Options{}, func(f *fixture) {
		for count, survives := range map[int]bool{4 * len(uses): true, 2000: false} {
			var turn atomic.Int32
			id := f.create(opening(count, func(stream *wire.Stream) { uses[int(turn.Add(1))%len(uses)](stream) }))
			synctest.Wait()
			goroutines, memory := runtime.NumGoroutine(), heap()
			time.Sleep(2 * time.Second)
			if grown := heap() - memory; grown > 32<<20 || runtime.NumGoroutine() > goroutines+1000 {
				t.Errorf("%d calls cost %d bytes and %d goroutines", count, grown, runtime.NumGoroutine()-goroutines)
			}
			time.Sleep(10 * time.Minute)
			synctest.Wait()
			if runtime.NumGoroutine() > goroutines {
				t.Errorf("%d calls left %d goroutines", count, runtime.NumGoroutine()-goroutines)
			}
			if usage, err := f.space(id).Usage(f.t.Context()); err != nil || usage.Running != survives {
				t.Errorf("after %d calls: got %+v, %v", count, usage, err)
			}
			f.destroy(id)
		}
	})
}

// A call that the host has closed takes data until the guest closes it too, and a listing makes any number of calls.
func TestAGuestThatClosesNoCallCannotFillTheHeap(t *testing.T) {
	junk := data(strings.Repeat("a", 32<<10))
	simulate(t, space.Options{}, func(f *fixture) {
		id := f.create(answering(func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
			if request.Method != wire.List {
				on(wire.Read, stalls(item(wire.FileInfo{}), junk))(request, stream, session)
				return
			}
			for range 3000 {
				_ = listed(wire.FileInfo{Path: "file"}).send(stream)
			}
			_ = done.send(stream)
		}))
		before := heap()
		_ = f.try("an archive", func(ctx context.Context) (any, error) {
			return nil, f.space(id).Files().ReadArchive(ctx, ".", io.Discard)
		})
		if grown := heap() - before; grown > 48<<20 {
			t.Errorf("the heap grew by %d MiB", grown>>20)
		}
	})
}

type slowWriter struct{}

func (slowWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Second)
	return len(p), nil
}

func TestAnEndlessFloodEndsAndIsNotKept(t *testing.T) {
	chunk := data(strings.Repeat("a", wire.ChunkSize))
	simulate(t, space.Options{}, func(f *fixture) {
		f.grants = nil // so that the guest is the one to keep a timeout
		flood := func(
			method wire.Method, reply answer, want protocol.Code,
			call func(ctx context.Context, id string) (any, error),
		) {
			id, before := f.create(answering(on(method, reply))), heap()
			err := f.try(string(method), func(ctx context.Context) (any, error) { return call(ctx, id) })
			if codeOf(err) != want || heap()-before > 16<<20 {
				t.Errorf("%s: got %v, and kept %d bytes", method, err, heap()-before)
			}
			f.destroy(id)
		}
		// The time that a slow reader takes is not the guest's, but that must not excuse it for ever.
		flood(wire.Exec, repeats(0, chunk), protocol.CodeUnavailable,
			func(ctx context.Context, id string) (any, error) {
				return f.space(id).Exec(ctx, space.Command{
					Argv: []string{"yes"}, Timeout: time.Second, Stdout: slowWriter{},
				})
			})
		flood(wire.RunCell, repeats(0, item(""), chunk), "", func(ctx context.Context, id string) (any, error) {
			cell := protocol.Operation{Type: protocol.OpCode, Code: "1", Timeout: 1000}
			return f.space(id).Run(ctx, protocol.Message{Operations: []protocol.Operation{cell}}, space.Observer{
				Output: func(protocol.Output) { time.Sleep(time.Second) },
			})
		})
		flood(wire.List, repeats(0, listed(wire.FileInfo{Path: strings.Repeat("a", 4000)})),
			protocol.CodeTooLarge, func(ctx context.Context, id string) (any, error) {
				return f.space(id).Files().List(ctx, ".", true)
			})
		flood(wire.ListProcesses, repeats(0, item("{}")), protocol.CodeUnavailable,
			func(ctx context.Context, id string) (any, error) {
				page, _, err := f.space(id).Processes().List(ctx, space.Query{})
				return page, err
			})
		flood(wire.ReadProcess, repeats(0, chunk), protocol.CodeUnavailable,
			func(ctx context.Context, id string) (any, error) {
				return f.space(id).Processes().Read(ctx, "prc", 0)
			})
	})
}
