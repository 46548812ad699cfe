package space

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/store"
)

// unbornDir, in the data directory, names the spaces that may have a record and no
// files yet. After a crash that tells them from spaces whose files are somewhere else.
const unbornDir = "creating"

// markUnborn comes before a space is recorded, and unmark once its record and its files agree.
// Where there are leases, those say whose files should be here.
func (s *Service) markUnborn(id string) (unmark func(), err error) {
	if s.site != "" || s.options.Dir == "" {
		return func() {}, nil
	}
	mark := s.options.Dir.Path(unbornDir, id)
	if err = s.options.Dir.MakeDir(unbornDir); err == nil {
		err = os.WriteFile(mark, nil, 0o600)
	}
	if err == nil {
		err = datadir.Sync(s.options.Dir.Path(unbornDir))
	}
	return func() { _ = os.Remove(mark) }, err // a mark that stays harms no space that has files
}

// buryUnborn destroys the spaces whose creation a crash cut short. No caller was told of them.
func (s *Service) buryUnborn(ctx context.Context, kept []string) error {
	marks, _ := os.ReadDir(s.options.Dir.Path(unbornDir)) // there may be no directory yet
	for _, mark := range marks {
		if !slices.Contains(kept, mark.Name()) {
			if err := s.store.DestroySpace(ctx, mark.Name(), store.Now()); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		if err := os.Remove(s.options.Dir.Path(unbornDir, mark.Name())); err != nil {
			return err
		}
	}
	return nil
}
