package space

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// PreviewTokenLength is that of every preview token: 130 random bits as a DNS label.
	PreviewTokenLength = 26
	defaultPreviewTTL  = time.Hour
)

// ErrNoPreview is the one answer for a token that is wrong, has expired, or has outlived its space or its key.
var ErrNoPreview = protocol.Errorf(protocol.CodeNotFound, "this preview has expired or never existed; ask for a new URL")

// CreatePreview returns a token that stands for a port of the caller's space.
// Nothing need listen there yet. seal, if set, gives the preview's Seal.
func (s *Service) CreatePreview(ctx context.Context, caller Caller, id string, options protocol.PreviewOptions, seal func(keyID, token string) string) (token string, preview store.Preview, err error) {
	if err := options.Validate(); err != nil {
		return "", preview, err
	}
	if err := s.begin(); err != nil {
		return "", preview, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return "", preview, err
	}
	ttl := defaultPreviewTTL
	if options.TTLSeconds != nil {
		ttl = time.Duration(*options.TTLSeconds) * time.Second
	}
	token = strings.ToLower(rand.Text()[:PreviewTokenLength])
	preview = store.Preview{SpaceID: id, Port: options.Port, ExpiresAt: store.Now().Add(ttl), KeyID: caller.KeyID}
	if seal != nil {
		preview.Seal = seal(caller.KeyID, token)
	}
	if s.store == nil {
		s.previews.Store(token, preview)
		time.AfterFunc(ttl, func() { s.previews.Delete(token) })
	} else if err := s.store.CreatePreview(ctx, token, preview); err != nil {
		return "", preview, err
	}
	sp.auditRequest(protocol.AuditEntry{Action: "createPreview", Target: strconv.Itoa(options.Port)}, nil)
	return token, preview, nil
}

// FindPreview returns what a token stands for, or ErrNoPreview.
func (s *Service) FindPreview(ctx context.Context, token string) (preview store.Preview, err error) {
	if s.store != nil {
		preview, err = s.store.GetPreview(ctx, token)
	} else if held, ok := s.previews.Load(token); ok {
		preview = held.(store.Preview)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Preview{}, err
	}
	if !time.Now().Before(preview.ExpiresAt) || s.KeyContext(preview.KeyID).Err() != nil {
		return store.Preview{}, ErrNoPreview
	}
	return preview, nil
}

// DialPreview is DialPort for the holder of a preview's token.
func (s *Service) DialPreview(ctx context.Context, preview store.Preview) (*PortConn, error) {
	conn, err := s.DialPort(ctx, Caller{Admin: true}, preview.SpaceID, preview.Port)
	if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
		return nil, ErrNoPreview
	}
	return conn, err
}
