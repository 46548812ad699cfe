package replica

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
)

var must, eventually = expecttest.Must, expecttest.Eventually

func join(t *testing.T, database string, options Options) *Member {
	t.Helper()
	var err error
	options.Store, err = store.Open(t.Context(), database)
	must(t, err)
	m, err := Join(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(m.Leave(), options.Store.Close())) })
	return m
}

func TestMembers(t *testing.T) {
	server := storetest.StartPostgres(t)

	t.Run("ASilentOneIsEvictedAndLearnsOfIt", func(t *testing.T) {
		database := server.NewDatabase(t)
		a := join(t, database, Options{ID: "a", TTL: time.Second})
		b := join(t, database, Options{ID: "b", TTL: time.Second})
		if !a.Alive("b") || a.Installation() != b.Installation() {
			t.Fatal("they do not know each other")
		}
		b.renewMu.Lock()
		eventually(t, "it is taken for dead", func() bool { return !a.Alive("b") })
		if b.CheckLease() == nil || a.Departures() != 1 {
			t.Errorf("it may still act (%v), or its death went uncounted (%d)", b.CheckLease(), a.Departures())
		}
		b.renewMu.Unlock()
		<-b.Context().Done()
		if !errors.Is(context.Cause(b.Context()), ErrEvicted) || !errors.Is(b.CheckLease(), ErrEvicted) {
			t.Errorf("got %v", b.CheckLease())
		}
	})

	t.Run("AnOutageLongerThanATermEvictsNobody", func(t *testing.T) {
		database := server.NewDatabase(t)
		a, b := join(t, database, Options{ID: "a"}), join(t, database, Options{ID: "b"})
		b.renewMu.Lock() // so that a is back first
		a.renewMu.Lock()
		a.connectedSince = time.Time{}
		must(t, a.store.RenewReplica(t.Context(), "b", "", -time.Hour))
		server.Stop()
		a.renewMu.Unlock()
		eventually(t, "it knows of the outage", func() bool { return errors.Is(a.CheckLease(), store.ErrUnavailable) })
		server.Start()
		eventually(t, "it is back", func() bool { return a.CheckLease() == nil })
		must(t, a.renew())
		b.renewMu.Unlock()
		must(t, b.renew())
	})

	t.Run("SharesAddUpToTheTotal", func(t *testing.T) {
		database := server.NewDatabase(t)
		var members []*Member
		for _, id := range []string{"a", "b", "c"} {
			members = append(members, join(t, database, Options{ID: id}))
			must(t, members[len(members)-1].SetSite("here"))
		}
		must(t, join(t, database, Options{ID: "d"}).SetSite("there"))
		for total := range 8 {
			sum := 0
			for _, m := range members {
				must(t, m.renew())
				sum += m.Share("here", total)
			}
			if sum != total {
				t.Errorf("the shares of %d add up to %d", total, sum)
			}
		}
	})

	t.Run("OverTLSOnlyTheMemberItselfIsTrusted", func(t *testing.T) {
		database := server.NewDatabase(t)
		listening := httptest.NewUnstartedServer(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":7}`) }))
		url := "https://" + listening.Listener.Addr().String()
		listening.TLS = join(t, database, Options{ID: "a", URL: url, TLS: true}).
			TLSConfig(&tls.Config{MinVersion: tls.VersionTLS12})
		listening.StartTLS()
		defer listening.Close()
		join(t, database, Options{ID: "replaced", URL: url, TLS: true})
		b, got := join(t, database, Options{ID: "b"}), 0
		if err := b.Call(t.Context(), "a", "/", nil, &got); err != nil || got != 7 {
			t.Errorf("got %d, %v", got, err)
		}
		if err := b.Call(t.Context(), "replaced", "/", nil, &got); !errors.Is(err, ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	})
}
