package space

import (
	"context"
	"fmt"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// In a cluster a closed connection says little: the sandbox may run on, may
// have been evicted, or may be gone with its files. Only the cluster knows.

// review finds out what has become of the spaces that were taken over or have
// lost their connection, and connects again to those that still run.
func (s *Service) review() error {
	var due []*space
	for _, sp := range s.liveSpaces() {
		if sp.kind == lasting && (sp.unreviewed.Swap(false) || s.cluster != nil && sp.cutOff()) {
			due = append(due, sp)
		}
	}
	return inParallel(due, func(sp *space) error {
		sp.mu.Lock()
		defer sp.mu.Unlock()
		defer sp.listAwakeLocked()
		if alive(sp.sandbox) || context.Cause(sp.life) != nil {
			return nil
		}
		runs, err := sp.stillRunsLocked(sp.life)
		if err != nil {
			sp.unreviewed.Store(true)
		} else if runs {
			err = sp.connectLocked(sp.life)
			sp.unreviewed.Store(err != nil && s.fit() != nil)
		}
		if err != nil && context.Cause(sp.life) == nil {
			return fmt.Errorf("space %s: %w", sp.id, err)
		}
		return nil
	})
}

// cutOff passes over a space that is being changed, since that settles it.
func (sp *space) cutOff() bool {
	if !sp.mu.TryLock() {
		return false
	}
	defer sp.mu.Unlock()
	return sp.sandbox != nil && !alive(sp.sandbox)
}

func (sp *space) stillRunsLocked(ctx context.Context) (bool, error) {
	if sp.service.cluster != nil {
		standing, err := sp.inspectLocked(ctx)
		return standing.Running, err
	}
	status, err := sp.service.backend.Inspect(ctx, sp.id)
	return status.Running, err
}

// inspectLocked lets go of a closed connection, and records it if the sandbox
// was taken away. A space whose files went with it is destroyed, so that new,
// empty ones cannot pass for the old.
func (sp *space) inspectLocked(ctx context.Context) (sandbox.Status, error) {
	s := sp.service
	if err := s.fit(); err != nil {
		return sandbox.Status{}, err
	}
	standing, err := s.cluster.Inspect(ctx, sp.id)
	if err != nil {
		return standing, err
	}
	if standing.FilesLost || sp.awake.Load() && !standing.Running {
		if err := sp.interruptLocked(ctx, standing.Reason, standing.FilesLost); err != nil {
			return standing, err
		}
	}
	switch {
	case standing.FilesLost:
		return sandbox.Status{}, s.destroyLocked(ctx, sp)
	case standing.Running:
		return standing, nil
	}
	err = sp.dropLocked()
	sp.awake.Store(false)
	return standing, err
}

func (sp *space) interruptLocked(ctx context.Context, reason string, filesLost bool) error {
	record := *sp.record.Load()
	record.Interruption = &protocol.Interruption{Reason: clip(reason), At: store.Now(), FilesLost: filesLost}
	if sp.kind == lasting {
		if err := sp.service.store.InterruptSpace(ctx, sp.id, *record.Interruption); err != nil {
			return err
		}
	}
	sp.record.Store(&record)
	sp.service.log.Warn("a space lost its sandbox", "space", sp.id, "reason", reason, "filesLost", filesLost)
	return nil
}

// losesInstalls reports whether a stop would undo what the space has changed in its image.
func (sp *space) losesInstalls() bool {
	return sp.service.cluster != nil && sp.record.Load().User == protocol.UserRoot
}

// noteLostInstallsLocked comes before a stop that a caller has asked for.
func (sp *space) noteLostInstallsLocked(ctx context.Context) error {
	if !sp.losesInstalls() || !alive(sp.sandbox) {
		return nil
	}
	return sp.interruptLocked(ctx, "its pod was stopped, with what it had outside /workspace, /home/agent, /tmp and /var/tmp", false)
}

// dropLocked is stopLocked for a space whose files must stay, even where they end with the sandbox.
func (sp *space) dropLocked() error {
	if sp.hasFiles && sp.service.backend.Traits().Ephemeral {
		return sp.hangUpLocked()
	}
	return sp.stopLocked()
}

// hangUpLocked lets go of a cluster's sandbox, and leaves it running.
func (sp *space) hangUpLocked() error {
	if sp.sandbox == nil {
		return sp.stopLocked()
	}
	ctx, cancel := context.WithTimeout(context.Background(), windDown)
	defer cancel()
	if err := sp.sandbox.Detach(ctx); err != nil {
		return fmt.Errorf("let go of the sandbox of %s: %w", sp.id, err)
	}
	sp.sandbox = nil
	return nil
}

// needsLastingFiles refuses what would stop a sandbox that its files end with.
func (s *Service) needsLastingFiles(what string) error {
	if !s.backend.Traits().Ephemeral {
		return nil
	}
	return protocol.Errorf(protocol.CodeNotSupported, "%s is not supported here, since a space's files end with its pod; the server needs a --storage-class for that", what)
}
