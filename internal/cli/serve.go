package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// lastAnswers is how long responses may take to leave once all runs have ended.
	lastAnswers = 5 * time.Second
)

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve the REST API and the web console",
		Long: `Serve the REST API and the web console until SIGTERM or SIGINT.
AGENT_SPACES_API_KEY, if set, is an admin key. Otherwise the first start makes
one, and saves it where this user's commands and SDKs find it. The new key, and
a link that signs in to the console, are printed only to a terminal or under
--json. For another link, run: spaces console`,
		Args: takes(0, 0),
		RunE: interruptible(func(ctx context.Context, _ []string) error { return a.serve(ctx) }),
	}
	command.Flags().SortFlags = false
	for _, scope := range []config.Scope{config.Server, config.Store, config.Sandboxes} {
		config.AddFlags(command.Flags(), scope)
	}
	return command
}

func (a *app) newLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: a.config.LogLevel}
	if format := a.config.LogFormat; format == "text" || format == "auto" && term.IsTerminal(syscall.Stderr) {
		return slog.New(slog.NewTextHandler(a.stderr, options))
	}
	return slog.New(slog.NewJSONHandler(a.stderr, options))
}

func (a *app) serve(ctx context.Context) error {
	log := a.newLogger()
	if err := a.config.Volumes.Check(); err != nil {
		return err
	}
	dir, err := datadir.Open(a.config.DataDir)
	if err != nil {
		return err
	}
	makeStartingRoom(dir)
	lock, err := dir.Lock("server")
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("another server is using %s; stop it, or give this one its own --data-dir", dir)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	withdrawAddress(dir) // a server that was killed left its own
	dir.RemoveDrafts(addressFile, adminKeyFile, lastReplicaFile)
	go watchDisk(ctx, dir, log)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.config.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	records, err := a.openStore(ctx, dir)
	if err != nil {
		return err
	}
	defer records.Close()
	records.UseSpare(dir)
	if records.Shared() {
		return a.serveAsReplica(ctx, dir, listener, records, log)
	}
	owner, err := dir.NewOwner()
	if err != nil {
		return err
	}
	return a.serveAs(ctx, dir, owner, listener, records, log)
}

// serveAs serves under one claim, which it releases.
func (a *app) serveAs(ctx context.Context, dir datadir.Dir, owner *datadir.Owner, listener net.Listener, records *store.Store, log *slog.Logger) error {
	secure, err := a.tlsConfig()
	if err != nil {
		return errors.Join(err, owner.Release())
	}
	share, _ := a.keyLimits(records)
	options := a.withGrants(space.Options{
		Store: records, Member: a.member, PoolSize: a.config.PoolSize, Logger: log,
		Quotas:   space.Quotas{MaxSpaces: a.config.MaxSpaces, KeyShare: share, Memory: &quota.Memory{Total: int64(a.config.RequestMemoryMB) << 20}},
		Images:   catalog.Settings{MaxSnapshots: a.config.MaxSnapshots},
		Timeouts: space.Timeouts{IdleSleep: a.config.IdleSleep, Retention: a.config.Retention},
	})
	engine, err := a.startEngineAs(ctx, dir, owner, options, func(backend sandbox.Backend) error {
		traits := backend.Traits()
		if traits.Unlimited() || traits.WeakLimits() && a.othersReach(listener.Addr()) {
			if !a.config.AllowWeakLimits {
				return fmt.Errorf("%s\nto serve at %s all the same, give --allow-weak-limits", describeWeakLimits(traits), listener.Addr())
			}
			log.Warn("limits are weak", "reason", describeWeakLimits(traits))
		}
		return a.checkNetwork(ctx, backend, listener, log)
	})
	if err != nil {
		return err
	}
	if secure != nil && a.member != nil {
		secure = a.member.TLSConfig(secure)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ConnContext: rest.ConnContext,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	err = a.listen(ctx, server, listener, dir, engine, records, log)
	return errors.Join(err, a.shutDown(server, dir, engine, log))
}

// listen serves until ctx ends or the listener fails.
func (a *app) listen(ctx context.Context, server *http.Server, listener net.Listener, dir datadir.Dir, engine *engine, records *store.Store, log *slog.Logger) error {
	if err := tryOneSpace(ctx, engine, log); err != nil {
		return fmt.Errorf("start a trial space: %w", err)
	}
	key, err := loadAdminKey(dir, log)
	if err != nil {
		return err
	}
	if key.unsaved && a.member != nil {
		log.Warn("the admin key that this start makes works on this replica alone; give all replicas the same " + config.APIKeyVariable)
	}
	settings, err := solve.LoadSettings()
	if err != nil {
		return badInput{err}
	}
	share, rate := a.keyLimits(records)
	taskService := tasks.NewService(tasks.Options{
		Ledger: tasks.Ledger{Store: records, Dir: dir, OwnerID: engine.owner.ID, Member: a.member},
		Spaces: engine.spaces, Settings: settings, MaxTasks: a.config.MaxTasks, KeyShare: share, Logger: log,
		Models: func(ctx context.Context, solver *solve.Engine) error {
			return solver.OpenModels(ctx, llm.Choice{Warn: func(warning string) { log.Warn(warning) }}, nil)
		},
	})
	defer taskService.Close() // a task can be resumed, so it gets no grace
	routes, err := rest.New(rest.Options{
		Service: engine.spaces, Tasks: taskService, Store: records, AdminKey: key.secret, OwnerID: engine.owner.ID, Dir: dir, Logger: log, Version: version(),
		Member: a.member, PreviewDomain: a.config.PreviewDomain, TLS: a.config.TLSCert != "", Stopping: ctx.Done(),
		MaxRequests: a.config.MaxRequests, KeyShare: share, KeyRate: rate,
	})
	if err != nil {
		return err
	}
	server.Handler = &awaitedHandler{routes: routes}
	url := a.localURL(listener.Addr())
	if err := a.announce(dir, url, key, a.signInLink(ctx, listener.Addr(), key, records, log)); err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String(), "url", url, "backend", engine.backend.Traits().Backend, "dataDir", string(dir), "version", version())
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// shutDown keeps the listener open while runs finish, so that a load balancer
// learns from the readiness check that the server is leaving.
func (a *app) shutDown(server *http.Server, dir datadir.Dir, engine *engine, log *slog.Logger) error {
	hurry, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	grace, cancel := context.WithTimeout(hurry, a.config.ShutdownGrace)
	defer cancel()
	if a.member != nil && errors.Is(a.member.CheckLease(), replica.ErrEvicted) {
		cancel() // its runs have been ended by others
	} else if server.Handler != nil {
		log.Info("shutting down; signal again to end runs now", "grace", a.config.ShutdownGrace.String(), "runs", engine.spaces.Stats().ActiveRuns)
	}
	err := engine.stop(grace)
	withdrawAddress(dir)
	last, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	if server.Shutdown(last) != nil {
		_ = server.Close()
	} else if handler, ok := server.Handler.(*awaitedHandler); ok {
		handler.await(last)
	}
	return err
}

// An awaitedHandler lets WebSockets send their last frame, which http.Server.Shutdown does not wait for.
type awaitedHandler struct {
	routes   http.Handler
	requests sync.WaitGroup
}

func (h *awaitedHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.requests.Add(1)
	defer h.requests.Done()
	h.routes.ServeHTTP(w, r)
}

func (h *awaitedHandler) await(ctx context.Context) {
	ctx, answered := context.WithCancel(ctx)
	go func() {
		h.requests.Wait()
		answered()
	}()
	<-ctx.Done()
}

// tryOneSpace starts one space, so that a server which could start none
// says why now, and not in answer to every request.
func tryOneSpace(ctx context.Context, engine *engine, log *slog.Logger) error {
	if engine.spaces.Stats().Spaces > 0 {
		if _, err := engine.spaces.Images().DefaultID(ctx); err != nil {
			log.Warn("new spaces cannot start from the default image (--image)", "error", err)
		}
		return nil // they must be served on a full disk too, if only to be destroyed
	}
	trial, err := engine.spaces.Scratch(ctx, space.Caller{KeyID: space.NoKey, Admin: true}, protocol.SpaceOptions{})
	if err == nil {
		_, err = engine.spaces.Destroy(ctx, space.Caller{Admin: true}, trial.ID())
	}
	if protocol.CodeOf(err) == protocol.CodeAtCapacity {
		log.Warn("no space can start yet", "error", err)
		return nil // snapshots can be removed, and history read
	}
	return err
}
