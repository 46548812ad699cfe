// Package resttest starts a real server, over real sandboxes, for a test.
package resttest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/solve"
	"github.com/agent-spaces/spaces/internal/agent/tasks"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

// A Server listens on loopback until its test ends.
type Server struct {
	URL      string
	AdminKey string
	Dir      datadir.Dir
	// Store and Service are replaced by Restart.
	Store   *store.Store
	Service *space.Service

	// database is empty for a lone server.
	database      string
	adjustService []func(*space.Options)
	adjustAPI     []func(*rest.Options)
	adjustTasks   []func(*tasks.Options)
	log           logBuffer
	stop          func()
}

// An Option adjusts a server before it starts.
type Option func(*Server)

// WithService adjusts the options of the space service.
func WithService(adjust func(*space.Options)) Option {
	return func(s *Server) { s.adjustService = append(s.adjustService, adjust) }
}

// WithAPI adjusts the options of the API.
func WithAPI(adjust func(*rest.Options)) Option {
	return func(s *Server) { s.adjustAPI = append(s.adjustAPI, adjust) }
}

// WithTasks adjusts the options of the task service, which otherwise has no model.
func WithTasks(adjust func(*tasks.Options)) Option {
	return func(s *Server) { s.adjustTasks = append(s.adjustTasks, adjust) }
}

// AsReplica makes the server one of those on a PostgreSQL database.
func AsReplica(url string) Option { return func(s *Server) { s.database = url } }

// Start returns a server on a new data directory.
func Start(t testing.TB, options ...Option) *Server {
	t.Helper()
	dir, err := datadir.Open(machinetest.TempDir(t))
	must(t, err)
	s := &Server{AdminKey: rand.Text(), Dir: dir}
	for _, option := range options {
		option(s)
	}
	s.start(t, "127.0.0.1:0")
	return s
}

// Stop shuts the server down before its test ends.
func (s *Server) Stop() { s.stop() }

// Restart stops the server, and starts another at the same URL on the same data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.stop()
	s.start(t, strings.TrimPrefix(s.URL, "http://"))
}

func (s *Server) start(t testing.TB, address string) {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(&s.log, nil))
	owner, err := s.Dir.NewOwner()
	must(t, err)
	t.Cleanup(func() { must(t, owner.Release()) })
	backend := nativetest.Open(t, s.Dir, owner)
	database, err := store.Open(t.Context(), cmp.Or(s.database, storetest.Target(t, s.Dir.Path("spaces.db"))))
	must(t, err)
	t.Cleanup(func() { must(t, database.Close()) })
	listener, err := net.Listen("tcp", address)
	must(t, err)
	var member *replica.Member
	if s.database != "" {
		member, err = replica.Join(t.Context(), replica.Options{
			Store: database, ID: owner.ID, URL: "http://" + listener.Addr().String(), Logger: logger,
		})
		must(t, err)
	}

	serviceOptions := space.Options{
		Backend: backend, Store: database, Dir: s.Dir, Owner: owner, Member: member, Logger: logger,
		Quotas: space.Quotas{Memory: &quota.Memory{Total: 512 << 20}},
	}
	if database.Shared() {
		serviceOptions.Secrets.Key = "the encryption key that all replicas share"
	}
	for _, adjust := range s.adjustService {
		adjust(&serviceOptions)
	}
	service, err := space.New(t.Context(), serviceOptions)
	must(t, err)
	taskOptions := tasks.Options{
		Ledger: tasks.Ledger{Store: database, Dir: s.Dir, OwnerID: owner.ID, Member: member},
		Spaces: service, Logger: logger,
		Models: func(context.Context, *solve.Engine) error { return errors.New("the test gave none") },
	}
	for _, adjust := range s.adjustTasks {
		adjust(&taskOptions)
	}
	taskService := tasks.NewService(taskOptions)
	listening := httptest.NewUnstartedServer(nil)
	s.stop = sync.OnceFunc(func() {
		// With no time to wait, Close ends the runs in flight.
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		listening.CloseClientConnections()
		taskService.Close()
		err := service.Close(ended)
		if member != nil {
			err = errors.Join(err, member.Leave())
		}
		listening.Close()
		must(t, err)
	})
	t.Cleanup(s.stop)

	apiOptions := rest.Options{
		Service: service, Tasks: taskService, Store: database,
		AdminKey: s.AdminKey, OwnerID: owner.ID, Dir: s.Dir, Member: member,
		Logger: logger, Version: "test",
	}
	for _, adjust := range s.adjustAPI {
		adjust(&apiOptions)
	}
	listening.Config.Handler, err = rest.New(apiOptions)
	must(t, err)
	must(t, listening.Listener.Close())
	listening.Listener, listening.Config.ConnContext = listener, rest.ConnContext
	listening.Start()
	s.URL, s.Store, s.Service = listening.URL, database, service
}

// NewKey returns the secret of a new key that is no admin.
func (s *Server) NewKey(t testing.TB, name string) string {
	t.Helper()
	_, secret, err := s.Store.CreateKey(t.Context(), name, false)
	must(t, err)
	return secret
}

// SignInLink returns a URL that signs one browser in to the console as the admin.
func (s *Server) SignInLink(t testing.TB) string {
	t.Helper()
	link, err := rest.SignInLink(t.Context(), s.Store, s.URL, s.AdminKey)
	must(t, err)
	return link
}

// Log returns all that the server has logged.
func (s *Server) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

var must = expecttest.Must
