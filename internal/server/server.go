// Package server is the life of `spaces serve`: it locks the data directory, listens, joins the other replicas if
// there are any, and shuts down in order. The packages below it answer the requests.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
)

// A Config is all that a server needs from the command that runs it.
type Config struct {
	Settings config.Config
	Version  string
	Logger   *slog.Logger
	// Progress is told of pulls and builds.
	Progress sandbox.Progress
	// Audience is who reads what Announce prints.
	Audience Audience
	// Announce is called just before the first request is served, and again if a replica restarts.
	Announce func(Announcement)
}

// A server holds what lasts as long as Run.
type server struct {
	Config
	dir     datadir.Dir
	records *store.Store
	// member is set while this process is one of several replicas.
	member *replica.Member
}

// Run serves until ctx ends, and then lets the runs in flight finish within the grace period.
// A SIGINT or SIGTERM during that period ends them at once.
func Run(ctx context.Context, config Config) error {
	if err := config.Settings.Volumes.Check(); err != nil {
		return err
	}
	dir, err := datadir.Open(config.Settings.DataDir)
	if err != nil {
		return err
	}
	ensureStartupSpace(dir)
	lock, err := dir.Lock("server")
	if errors.Is(err, datadir.ErrLocked) {
		return fmt.Errorf("another server is using %s; stop it, or give this one its own --data-dir", dir)
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	removeAddressFile(dir) // a server that was killed left its own
	dir.RemoveDrafts(addressFile, adminKeyFile, lastReplicaFile)
	go watchDisk(ctx, dir, config.Logger)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Settings.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	records, err := engine.OpenStore(ctx, config.Settings, dir)
	if err != nil {
		return err
	}
	defer records.Close()
	records.UseSpare(dir)

	s := &server{Config: config, dir: dir, records: records}
	if records.Shared() {
		return s.runAsReplica(ctx, listener)
	}
	owner, err := dir.NewOwner()
	if err != nil {
		return err
	}
	return s.run(ctx, owner, listener)
}

// run starts an engine, serves, and shuts both down. It releases owner.
func (s *server) run(ctx context.Context, owner *datadir.Owner, listener net.Listener) error {
	secure, err := s.tlsConfig()
	if err != nil {
		return errors.Join(err, owner.Release())
	}
	e, err := s.startEngine(ctx, owner, listener)
	if err != nil {
		return err
	}
	if secure != nil && s.member != nil {
		secure = s.member.TLSConfig(secure)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	web := &http.Server{
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ConnContext: rest.ConnContext,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	err = s.serve(ctx, web, listener, e)
	return errors.Join(err, s.shutDown(web, e))
}

// serve serves until ctx ends or the listener fails.
func (s *server) serve(ctx context.Context, web *http.Server, listener net.Listener, e *engine.Engine) error {
	log, settings := s.Logger, s.Settings
	if err := tryOneSpace(ctx, e.Spaces, log); err != nil {
		return fmt.Errorf("start a trial space: %w", err)
	}
	key, err := loadAdminKey(s.dir, log)
	if err != nil {
		return err
	}
	if key.unsaved && s.member != nil {
		log.Warn("the admin key that this start makes works on this replica alone; give all replicas the same " +
			config.APIKeyVariable)
	}
	solveSettings, err := solve.LoadSettings()
	if err != nil {
		return badSetting("%v", err)
	}
	share, rate := s.keyLimits()
	taskService := tasks.NewService(tasks.Options{
		Ledger: tasks.Ledger{Store: s.records, Dir: s.dir, OwnerID: e.Owner().ID, Member: s.member},
		Spaces: e.Spaces, Settings: solveSettings, MaxTasks: settings.MaxTasks, KeyShare: share, Logger: log,
		Models: func(ctx context.Context, solver *solve.Engine) error {
			return solver.OpenModels(ctx, llm.Choice{Warn: func(warning string) { log.Warn(warning) }}, nil)
		},
	})
	defer taskService.Close() // a task can be resumed, so it gets no grace period
	routes, err := rest.New(rest.Options{
		Service: e.Spaces, Tasks: taskService, Store: s.records, Dir: s.dir, OwnerID: e.Owner().ID, Member: s.member,
		AdminKey: key.secret, Logger: log, Version: s.Version, Stopping: ctx.Done(),
		PreviewDomain: settings.PreviewDomain, TLS: settings.TLSCert != "",
		MaxRequests: settings.MaxRequests, KeyShare: share, KeyRate: rate,
	})
	if err != nil {
		return err
	}
	web.Handler = &drainingHandler{routes: routes}
	if err := s.announce(ctx, listener.Addr(), key); err != nil {
		return err
	}
	log.Info("listening", "address", listener.Addr().String(), "url", s.localURL(listener.Addr()),
		"backend", e.Backend.Traits().Backend, "dataDir", string(s.dir), "version", s.Version)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// badSetting marks the operator's mistake, for which the command exits with 2.
func badSetting(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeValidation, format, args...)
}
