package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/placement"
	"github.com/agent-spaces/spaces/internal/space/pool"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// Detached is the record of a space that no store knows. Whoever opened the space
// holds the record, and lets one process at a time use it. Its JSON form is stored.
//
// A service with a store holds every space in that store. With none, a chat can
// share a data directory, its images and its snapshots with a server.
type Detached struct {
	// ID and ImageID are empty until the space is first opened.
	ID      string `json:"id"`
	ImageID string `json:"imageId"`
	// Options may change between openings, except for Image, User and Sudo.
	Options protocol.SpaceOptions `json:"options"`
	// Home and ImageEnv are as in store.Login.
	Home     string            `json:"home,omitempty"`
	ImageEnv map[string]string `json:"imageEnv,omitempty"`
}

// login returns that of a space which has files.
func (d *Detached) login() store.Login {
	login := completeLogin(loginOf(d.Options), store.Login{User: d.Options.User, Home: d.Home, ImageEnv: d.ImageEnv})
	if login.User == protocol.UserRoot && !d.Options.Sudo { // in older records root's files are in agent's home
		login.Home = wire.Home
	}
	return login
}

func checkDetachedID(id string) error {
	if !strings.HasPrefix(id, placement.DetachedPrefix) {
		return fmt.Errorf("%.80q is not the id of a detached space", id)
	}
	return nil
}

// OpenDetached makes a space of a record, which it completes, and reports whether
// files were kept for it. If not, it has new ones, which are temporary until Keep.
// The space does not expire, and its processes end with Close.
func (s *Service) OpenDetached(
	ctx context.Context, caller Caller, record *Detached,
) (_ Space, hadFiles bool, err error) {
	if s.history != history.Discard {
		return Space{}, false, errors.New("a detached space needs a service with no store")
	}
	id := cmp.Or(record.ID, store.NewID(placement.DetachedPrefix))
	if err := checkDetachedID(id); err != nil {
		return Space{}, false, err
	}
	if err := record.Options.Validate(); err != nil {
		return Space{}, false, err
	}
	planned, err := s.plan(ctx, caller, "", record.Options, detached)
	if err != nil {
		return Space{}, false, err
	}
	done, err := s.admit()
	if err != nil {
		return Space{}, false, err
	}
	defer done()
	if record.ID != "" {
		kept, err := s.backend.Kept(ctx)
		if err != nil {
			return Space{}, false, err
		}
		hadFiles = slices.Contains(kept, id)
	}
	planned.record.ImageID = record.ImageID
	if hadFiles {
		planned.record.Login = record.login()
	} else {
		release, err := planned.pinImage(ctx)
		if err != nil {
			return Space{}, false, err
		}
		defer release()
	}
	sp, err := planned.start(ctx, func(ctx context.Context, spec sandbox.Spec) (pool.Sandbox, error) {
		box, err := s.backend.Start(ctx, id, spec)
		return pool.Sandbox{ID: id, Sandbox: box}, err
	})
	if err != nil {
		return Space{}, false, err
	}
	if _, err := sp.enter(ctx, updating); err != nil {
		return Space{}, false, err
	}
	defer sp.settle()
	sp.hasFiles = hadFiles
	record.ID, record.ImageID = id, planned.record.ImageID
	record.Options.Image, record.Options.User = planned.record.Image, planned.record.User
	record.Options.Sudo, record.Options.Workdir = planned.record.Sudo, planned.record.Workdir
	record.Home, record.ImageEnv = planned.record.Home, planned.record.ImageEnv
	return Space{sp, caller}, hadFiles, nil
}

// Keep makes the files of a detached space last until RemoveDetached. Save its
// record first, so that no crash leaves files that nobody knows of. It may be repeated.
func (h Space) Keep(ctx context.Context) error {
	done, err := h.admit()
	if err != nil {
		return err
	}
	defer done()
	box, err := h.enter(ctx, updating)
	if err != nil {
		return err
	}
	defer h.settle()
	if h.hasFiles {
		return nil
	}
	if h.kind != detached || box == nil {
		return fmt.Errorf("the files of %s cannot be kept", h.id)
	}
	if err := box.Keep(ctx); err != nil {
		return fmt.Errorf("keep the files of %s: %w", h.id, err)
	}
	h.hasFiles = true
	return nil
}

// RemoveDetached deletes the files, if any, of a detached space that is not open.
func (s *Service) RemoveDetached(ctx context.Context, id string) error {
	if err := checkDetachedID(id); err != nil {
		return err
	}
	return s.backend.Remove(ctx, id)
}
