package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/protocol"
)

// A Space is what is recorded of a space.
type Space struct {
	ID string
	// KeyID names the API key that the space belongs to.
	KeyID           string
	Name            string
	Description     string
	Policy          string
	PolicyOverrides protocol.PolicyOverrides
	// Image is the name that was asked for, and ImageID what it stood for then.
	Image, ImageID string
	Login
	Volumes      []protocol.Volume
	Capabilities []string
	Limits       protocol.Limits
	Env          map[string]string
	// Secrets maps a variable to the name of one of the key's secrets.
	Secrets      map[string]string
	Metadata     map[string]any
	CreatedAt    time.Time
	ExpiresAt    *time.Time
	DestroyedAt  *time.Time
	Interruption *protocol.Interruption
	// Sliding is set if each use of the space postpones ExpiresAt.
	Sliding bool
	// Frozen says that it was last paused with its processes, and has not been used since.
	Frozen bool
	// Awake says whether its sandbox runs, as recorded in its Lease.
	Awake bool
}

// CreateSpace records a new space.
func (s *Store) CreateSpace(ctx context.Context, space Space) error {
	var env driver.Valuer = jsonText{space.Env}
	if len(space.Env) > 0 {
		env = padded{env}
	}
	return s.exec(ctx, "CreateSpace", space.ID, space.KeyID, space.Name,
		space.Description, space.Policy, jsonText{space.PolicyOverrides},
		space.Image, jsonText{space.Limits}, env, jsonText{space.Metadata},
		space.CreatedAt.UnixMicro(), optionalMicros(space.ExpiresAt), space.ImageID,
		string(space.User), jsonText{space.Volumes}, jsonText{space.Capabilities}, space.Sliding,
		space.Sudo, space.Home, space.Workdir, jsonText{space.ImageEnv}, jsonText{space.Secrets})
}

// UpdateSpace saves the name, description, limits, metadata, expiry and policy
// overrides of a space, or returns ErrNotFound if it is not live.
func (s *Store) UpdateSpace(ctx context.Context, space Space) error {
	return s.exec(ctx, "UpdateSpace", space.ID, space.Name, space.Description,
		jsonText{space.Limits}, jsonText{space.Metadata},
		optionalMicros(space.ExpiresAt), jsonText{space.PolicyOverrides})
}

// InterruptSpace saves a space's latest interruption.
func (s *Store) InterruptSpace(ctx context.Context, id string, interruption protocol.Interruption) error {
	return s.exec(ctx, "InterruptSpace", id, jsonText{interruption})
}

// SetFrozen saves a space's Frozen.
func (s *Store) SetFrozen(ctx context.Context, id string, frozen bool) error {
	return s.exec(ctx, "SetFrozen", id, frozen)
}

// DestroySpace marks a space as destroyed, unless it is already, cancels its
// waiting runs, and forgets its environment, which often holds secrets.
func (s *Store) DestroySpace(ctx context.Context, id string, at time.Time) error {
	return s.transact(forRemoval(ctx), func(exec executor) error {
		if err := exec("DestroySpace", id, at.UnixMicro()); err != nil {
			return err
		}
		if err := ignoreNotFound(exec("EraseEnv", id)); err != nil {
			return err
		}
		return cancelWaitingRuns(exec, id, at)
	})
}

// GetSpace returns a space, live or destroyed, or ErrNotFound.
func (s *Store) GetSpace(ctx context.Context, id string) (Space, error) {
	return queryOne(ctx, s, scanSpace, "GetSpace", id)
}

// HasLiveSpaceOn reports whether a space that is not destroyed started from an image.
func (s *Store) HasLiveSpaceOn(ctx context.Context, imageID string) (bool, error) {
	ids, err := queryAll(ctx, s, func(r row) (id string, err error) {
		err = r.Scan(&id)
		return id, err
	}, "FirstOnImageOfLiveSpaces", imageID)
	return len(ids) > 0, err
}

// A SpaceFilter selects spaces.
type SpaceFilter struct {
	// KeyID selects one key's spaces, unless AllKeys is set.
	KeyID   string
	AllKeys bool
	// Destroyed selects the destroyed spaces in place of the live ones.
	Destroyed bool
}

// spacesPerQuery bounds what is read in vain when a visitor stops early.
const spacesPerQuery = 128

// EachSpace visits spaces, newest first, until visit returns false. visit must
// not call the store.
func (s *Store) EachSpace(ctx context.Context, filter SpaceFilter, visit func(Space) bool) error {
	ofAll, ofKey := "LiveSpaces", "LiveSpacesOfKey"
	if filter.Destroyed {
		ofAll, ofKey = "DestroyedSpaces", "DestroyedSpacesOfKey"
	}
	before, beforeID := int64(math.MaxInt64), ""
	for {
		name, args := ofAll, []any{before, beforeID, spacesPerQuery}
		if !filter.AllKeys {
			name, args = ofKey, append(args, filter.KeyID)
		}
		taken := 0
		err := queryEach(ctx, s, scanSpace, func(space Space) bool {
			if !visit(space) {
				return false
			}
			before, beforeID, taken = space.CreatedAt.UnixMicro(), space.ID, taken+1
			return true
		}, name, args...)
		if err != nil || taken < spacesPerQuery {
			return err
		}
	}
}

func scanSpace(r row) (Space, error) {
	var (
		space              Space
		created            int64
		expires, destroyed sql.NullInt64
	)
	err := r.Scan(&space.ID, &space.KeyID, &space.Name,
		&space.Description, &space.Policy, jsonText{&space.PolicyOverrides},
		&space.Image, jsonText{&space.Limits}, jsonText{&space.Env},
		jsonText{&space.Metadata}, &created, &expires, &destroyed,
		&space.ImageID, &space.User, jsonText{&space.Volumes}, jsonText{&space.Capabilities},
		jsonText{&space.Interruption}, &space.Sliding, &space.Sudo, &space.Home, &space.Workdir,
		jsonText{&space.ImageEnv}, jsonText{&space.Secrets}, &space.Frozen, &space.Awake)
	if err != nil {
		return Space{}, err
	}
	space.CreatedAt = timeOf(created)
	space.ExpiresAt = optionalTime(expires)
	space.DestroyedAt = optionalTime(destroyed)
	return space, nil
}

// jsonText is a value in a column of JSON text. To be scanned it holds a pointer.
type jsonText struct{ value any }

func (j jsonText) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}

func (j jsonText) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("found %T in place of JSON text", column)
	}
	return plainjson.Unmarshal([]byte(text), j.value)
}
