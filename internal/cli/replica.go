package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// lastReplicaFile, in the data directory, holds the id under which its last server joined the replicas.
const lastReplicaFile = "replica"

// fellows returns the id of the installation that this process is part of, and a way to tell its live owners.
func (a *app) fellows(dir datadir.Dir) (installation string, alive func(ownerID string) bool, err error) {
	if a.member != nil {
		return a.member.Installation(), a.member.Alive, nil
	}
	installation, err = dir.ID(datadir.InstallationFile)
	return installation, dir.Alive, err
}

// serveAsReplica serves until ctx ends. A replica that the others took for
// dead holds nothing any more, so it starts afresh under a new id.
func (a *app) serveAsReplica(ctx context.Context, dir datadir.Dir, listener net.Listener, records *store.Store, log *slog.Logger) error {
	for again := false; ; again = true {
		evicted, err := a.serveOneTerm(ctx, dir, listener, records, log)
		_ = listener.Close() // its server has usually done so
		switch {
		case ctx.Err() != nil:
			return err
		case evicted:
			log.Error("the other replicas took this one for dead, so it starts again", "error", err)
		case again && protocol.CodeOf(err) == protocol.CodeUnavailable:
			log.Error("cannot start again yet", "error", err)
			time.Sleep(time.Second)
		default:
			return err
		}
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", listener.Addr().String()); err != nil {
			return err
		}
	}
}

func (a *app) serveOneTerm(ctx context.Context, dir datadir.Dir, listener net.Listener, records *store.Store, log *slog.Logger) (evicted bool, err error) {
	owner, err := dir.NewOwner()
	if err != nil {
		return false, err
	}
	if a.member, err = a.joinReplicas(ctx, dir, records, owner.ID, listener.Addr(), log); err != nil {
		return false, errors.Join(err, owner.Release())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.member.Context(), cancel)()
	err = a.serveAs(ctx, dir, owner, listener, records, log)
	evicted = errors.Is(a.member.CheckLease(), replica.ErrEvicted)
	if unsaid := a.member.Leave(); unsaid != nil {
		log.Warn("cannot tell the other replicas that this one has left, so they will wait for its lease", "error", unsaid)
	}
	return evicted, err
}

// joinReplicas is for the server that holds the data directory's lock.
func (a *app) joinReplicas(ctx context.Context, dir datadir.Dir, records *store.Store, ownerID string, listening net.Addr, log *slog.Logger) (*replica.Member, error) {
	url, err := a.advertisedURL(ctx, records, listening)
	if err != nil {
		return nil, err
	}
	// The lock shows that the last server is dead, so its lease need not run out.
	if last, err := os.ReadFile(dir.Path(lastReplicaFile)); err == nil {
		if err := records.RemoveReplica(ctx, strings.TrimSpace(string(last))); err != nil {
			return nil, err
		}
	}
	_ = dir.WriteFile(lastReplicaFile, fmt.Appendln(nil, ownerID)) // the server must start on a full disk too
	log.Info("joining the replicas", "replica", ownerID, "advertiseUrl", url)
	return replica.Join(ctx, replica.Options{Store: records, ID: ownerID, URL: url, TLS: a.config.TLSCert != "", Logger: log})
}

func (a *app) advertisedURL(ctx context.Context, records *store.Store, listening net.Addr) (_ string, err error) {
	if a.config.AdvertiseURL != "" {
		return a.config.AdvertiseURL, nil
	}
	at := netip.MustParseAddrPort(listening.String())
	host := at.Addr()
	if host.IsUnspecified() {
		host, err = records.LocalAddr(ctx)
	}
	return a.scheme() + "://" + netip.AddrPortFrom(host.Unmap(), at.Port()).String(), err
}

func (a *app) scheme() string {
	if a.config.TLSCert != "" {
		return "https"
	}
	return "http"
}
