package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// lastReplicaFile, in the data directory, holds the id under which its last server joined the replicas.
const lastReplicaFile = "replica"

// runAsReplica serves until ctx ends. A replica whose lease ran out has been evicted, and its spaces
// have been taken over, so it joins again under a new id.
func (s *server) runAsReplica(ctx context.Context, listener net.Listener) error {
	for restarted := false; ; restarted = true {
		evicted, err := s.runAsMember(ctx, listener)
		_ = listener.Close() // http.Server has usually closed it
		switch {
		case ctx.Err() != nil:
			return err
		case evicted:
			s.Logger.Error("the other replicas took this one for dead, so it starts again", "error", err)
		case restarted && protocol.CodeOf(err) == protocol.CodeUnavailable:
			s.Logger.Error("cannot start again yet", "error", err)
			time.Sleep(time.Second)
		default:
			return err
		}
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", listener.Addr().String())
		if err != nil {
			return err
		}
	}
}

// runAsMember joins the replicas, serves until ctx or the lease ends, and leaves.
func (s *server) runAsMember(ctx context.Context, listener net.Listener) (evicted bool, err error) {
	owner, err := s.dir.NewOwner()
	if err != nil {
		return false, err
	}
	s.member, err = s.joinReplicas(ctx, owner.ID, listener.Addr())
	if err != nil {
		return false, errors.Join(err, owner.Release())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.member.Context(), cancel)()
	err = s.run(ctx, owner, listener)
	evicted = errors.Is(s.member.CheckLease(), replica.ErrEvicted)
	if err := s.member.Leave(); err != nil {
		s.Logger.Warn("cannot tell the other replicas that this one has left, so they will wait for its lease",
			"error", err)
	}
	return evicted, err
}

// joinReplicas must be called with the data directory's lock held.
func (s *server) joinReplicas(ctx context.Context, ownerID string, listening net.Addr) (*replica.Member, error) {
	url, err := s.advertisedURL(ctx, listening)
	if err != nil {
		return nil, err
	}
	// The lock shows that the last server is dead, so its lease need not run out.
	if last, err := os.ReadFile(s.dir.Path(lastReplicaFile)); err == nil {
		if err := s.records.RemoveReplica(ctx, strings.TrimSpace(string(last))); err != nil {
			return nil, err
		}
	}
	_ = s.dir.WriteFile(lastReplicaFile, fmt.Appendln(nil, ownerID)) // the server must start on a full disk too
	s.Logger.Info("joining the replicas", "replica", ownerID, "advertiseUrl", url)
	return replica.Join(ctx, replica.Options{
		Store: s.records, ID: ownerID, URL: url, TLS: s.Settings.TLSCert != "", Logger: s.Logger,
	})
}

func (s *server) advertisedURL(ctx context.Context, listening net.Addr) (_ string, err error) {
	if s.Settings.AdvertiseURL != "" {
		return s.Settings.AdvertiseURL, nil
	}
	at := netip.MustParseAddrPort(listening.String())
	host := at.Addr()
	if host.IsUnspecified() {
		host, err = s.records.LocalAddr(ctx)
	}
	return s.scheme() + "://" + netip.AddrPortFrom(host.Unmap(), at.Port()).String(), err
}

func (s *server) scheme() string {
	if s.Settings.TLSCert != "" {
		return "https"
	}
	return "http"
}
