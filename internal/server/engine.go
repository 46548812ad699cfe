package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *server) startEngine(ctx context.Context, owner *datadir.Owner, listener net.Listener) (*engine.Engine, error) {
	settings := s.Settings
	share, _ := s.keyLimits()
	memory := &quota.Memory{Total: int64(settings.RequestMemoryMB) << 20}
	return engine.Start(ctx, engine.Options{
		Settings: settings,
		Progress: s.Progress,
		Service: space.Options{
			Dir: s.dir, Owner: owner, Store: s.records, Member: s.member, PoolSize: settings.PoolSize, Logger: s.Logger,
			Quotas: space.Quotas{MaxSpaces: settings.MaxSpaces, KeyShare: share, Memory: memory},
			Images: catalog.Settings{MaxSnapshots: settings.MaxSnapshots},
			Timeouts: space.Timeouts{
				IdleSleep: settings.IdleSleep, KeepFrozen: settings.KeepFrozen, Retention: settings.Retention,
			},
		},
		Check: func(e *engine.Engine) error { return s.checkIsolation(ctx, e, listener) },
	})
}

// checkIsolation refuses a backend on which a space could exhaust this machine or reach its network.
func (s *server) checkIsolation(ctx context.Context, e *engine.Engine, listener net.Listener) error {
	traits := e.Backend.Traits()
	if traits.Unlimited() || traits.WeakLimits() && s.isExposed(listener.Addr()) {
		problem := engine.DescribeWeakLimits(traits)
		if !s.Settings.AllowWeakLimits {
			return fmt.Errorf("%s\nto serve at %s all the same, give --allow-weak-limits", problem, listener.Addr())
		}
		s.Logger.Warn("limits are weak", "reason", problem)
	}
	return e.CheckNetwork(ctx, listener, s.Logger)
}

// tryOneSpace starts one space, so that a server which could start none
// says why now, and not in answer to every request.
func tryOneSpace(ctx context.Context, spaces *space.Service, log *slog.Logger) error {
	if spaces.Stats().Spaces > 0 {
		if _, err := spaces.Images().DefaultID(ctx); err != nil {
			log.Warn("new spaces cannot start from the default image (--image)", "error", err)
		}
		return nil // existing spaces must be served on a full disk too, if only to be destroyed
	}
	trial, err := spaces.Scratch(ctx, space.Caller{KeyID: space.NoKey, Admin: true}, protocol.SpaceOptions{})
	if err == nil {
		_, err = spaces.Destroy(ctx, space.Caller{Admin: true}, trial.ID())
	}
	if protocol.CodeOf(err) == protocol.CodeAtCapacity {
		log.Warn("no space can start yet", "error", err)
		return nil // snapshots can still be removed, and history read
	}
	return err
}
