package store

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

func TestEveryStatementCompilesOnPostgres(t *testing.T) {
	t.Parallel()
	s := openAt(t, newURL(t))
	db := direct(t, s)
	for name, text := range s.db.(*postgres).texts {
		if statement, err := db.Prepare(text); err != nil {
			t.Errorf("%s: %v", name, err)
		} else {
			must(t, statement.Close())
		}
	}
}

func TestOnlyPostgresIsShared(t *testing.T) {
	atBoth(t, func(t *testing.T, target string) {
		s := openAt(t, target)
		addr, err := s.LocalAddr(t.Context())
		same(t, "127.0.0.1", addr.String(), err)
		same(t, IsURL(target), s.Shared(), nil)
	})
}

func TestNoErrorShowsThePassword(t *testing.T) {
	t.Parallel()
	server, err := url.Parse(storetest.Shared(t).URL)
	must(t, err)
	for target, want := range map[string]string{
		"spaces:hush@HOST/postgres":                                              "password authentication failed",
		"spaces@HOST/postgres?password=hush":                                     "password authentication failed",
		"spaces:hush@HOST/postgres?sslmode=sometimes":                            "not valid",
		"spaces:hush%zz@HOST/postgres":                                           "not valid",
		"spaces:a@hush@HOST/postgres":                                            "not valid",
		"HOST?password=a@hush":                                                   "not valid",
		"spaces:12/hush@HOST/postgres":                                           "not valid",
		"spaces:hush@HOST/postgres?sslmode=verify-full&sslrootcert=/no/such.pem": "/no/such.pem",
	} {
		_, err := Open(t.Context(), "postgres://"+strings.Replace(target, "HOST", server.Host, 1))
		if err == nil || strings.Contains(err.Error(), "hush") ||
			!strings.Contains(err.Error(), want) || errors.Is(err, ErrUnavailable) {
			t.Errorf("%s: got %v, want %s", target, err, want)
		}
	}
}

func TestTheURLSizesThePool(t *testing.T) {
	t.Parallel()
	s := openAt(t, newURL(t)+"&pool_max_conns=1")
	race(t, 8, nil, func(int) error { return s.StartRun(t.Context(), newRun("spc_a")) })
	same(t, 1, s.db.(*postgres).pool.Stat().TotalConns(), nil)
}

// eachKindOfCall makes one of each at once, and expects want of all.
func eachKindOfCall(t *testing.T, s *Store, want error) {
	t.Helper()
	ctx := t.Context()
	calls := []func() error{
		func() error { return s.Ping(ctx) },
		func() error { _, err := s.ListKeys(ctx); return err },
		func() error { return s.StartRun(ctx, newRun("spc_a")) },
		func() error { return s.CreatePass(ctx, NewID(""), Pass{}) },
	}
	race(t, len(calls), nil, func(i int) error {
		err := calls[i]()
		fails(t, want, err)
		if errors.Is(err, context.Canceled) {
			t.Errorf("%v reads as the caller's doing", err)
		}
		return nil
	})
}

// It runs alone, since it stops the server that all share.
func TestTheStoreIsUnavailableOnlyWhileTheServerIsDown(t *testing.T) {
	server := storetest.Shared(t)
	target := server.NewDatabase(t)
	busy, idle := openAt(t, target), openAt(t, target)
	eachKindOfCall(t, busy, nil)
	eachKindOfCall(t, idle, nil)
	server.Stop()
	eachKindOfCall(t, busy, ErrUnavailable)
	_, err := Open(t.Context(), target)
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != protocol.CodeUnavailable {
		t.Errorf("got %v", err)
	}
	server.Start()
	eachKindOfCall(t, idle, nil)
	eachKindOfCall(t, busy, nil)
}

// A link carries connections to the server, and can lose all that they send.
type link struct{ cut atomic.Bool }

func openThroughLink(t *testing.T, target string) (*Store, *link) {
	t.Helper()
	address, err := url.Parse(target)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l, server := new(link), address.Host
	var carriers sync.WaitGroup
	carriers.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				t.Error(errors.Join(err, near.Close()))
				return
			}
			context.AfterFunc(t.Context(), func() { _ = errors.Join(near.Close(), far.Close()) })
			carriers.Go(func() { l.carry(near, far) })
			carriers.Go(func() { l.carry(far, near) })
		}
	})
	t.Cleanup(func() { must(t, listener.Close()); carriers.Wait() })
	context.AfterFunc(t.Context(), func() { _ = listener.(*net.TCPListener).SetDeadline(time.Now()) })
	address.Host = listener.Addr().String()
	return openAt(t, address.String()), l
}

// carry never heals a connection that has lost something.
func (l *link) carry(to io.WriteCloser, from io.Reader) {
	for buffer := make([]byte, 4096); ; {
		n, err := from.Read(buffer)
		if l.cut.Load() {
			return
		}
		if _, unsent := to.Write(buffer[:n]); err != nil || unsent != nil {
			_ = to.Close()
			return
		}
	}
}

func TestASilentServerFailsCallsAndKeepsNoLocksOfTheirs(t *testing.T) {
	t.Parallel()
	ctx, target, run := t.Context(), newURL(t), newRun("spc_a")
	other := openAt(t, target)
	s, link := openThroughLink(t, target)
	eachKindOfCall(t, s, nil)
	must(t, s.StartRun(ctx, run))

	s.db.(*postgres).timeout = 500 * time.Millisecond
	fails(t, ErrUnavailable, s.transact(ctx, func(exec executor) error {
		defer link.cut.Store(true)
		return exec("FinishRun", run.ID, "completed", 1)
	}))
	eachKindOfCall(t, s, ErrUnavailable)
	must(t, other.FinishRun(ctx, run.ID, protocol.RunError, Now()))

	s.db.(*postgres).timeout = defaultTimeout
	link.cut.Store(false)
	eachKindOfCall(t, s, nil)
}
