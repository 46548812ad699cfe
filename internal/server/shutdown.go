package server

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/store/replica"
)

// drainTimeout is how long responses may take to be sent once all runs have ended.
const drainTimeout = 5 * time.Second

// shutDown keeps the listener open while runs finish, so that a load balancer
// learns from the readiness check that the server is leaving.
func (s *server) shutDown(web *http.Server, e *engine.Engine) error {
	untilSignal, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	grace, cancel := context.WithTimeout(untilSignal, s.Settings.ShutdownGrace)
	defer cancel()
	if s.member != nil && errors.Is(s.member.CheckLease(), replica.ErrEvicted) {
		cancel() // the other replicas have already recorded its runs as ended
	} else if web.Handler != nil {
		s.Logger.Info("shutting down; signal again to end runs now",
			"grace", s.Settings.ShutdownGrace.String(), "runs", e.Spaces.Stats().ActiveRuns)
	}
	err := e.Stop(grace)
	removeAddressFile(s.dir)
	drain, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	if web.Shutdown(drain) != nil {
		_ = web.Close()
	} else if handler, ok := web.Handler.(*drainingHandler); ok {
		handler.wait(drain)
	}
	return err
}

// A drainingHandler counts requests in flight, so that WebSockets can send their last frame.
// http.Server.Shutdown does not wait for hijacked connections.
type drainingHandler struct {
	routes   http.Handler
	requests sync.WaitGroup
}

func (h *drainingHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	defer h.requests.Done()
	h.routes.ServeHTTP(w, r)
}

func (h *drainingHandler) wait(ctx context.Context) {
	ctx, drained := context.WithCancel(ctx)
	go func() {
		h.requests.Wait()
		drained()
	}()
	<-ctx.Done()
}
