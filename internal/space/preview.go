package space

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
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
var ErrNoPreview = protocol.Errorf(protocol.CodeNotFound,
	"this preview has expired or never existed; ask for a new URL")

// A previewStore maps tokens to previews. A *store.Store is one.
type previewStore interface {
	CreatePreview(ctx context.Context, token string, preview store.Preview) error
	GetPreview(ctx context.Context, token string) (store.Preview, error)
}

// memoryPreviews serves a service with no store.
type memoryPreviews struct{ byToken sync.Map }

func (m *memoryPreviews) CreatePreview(_ context.Context, token string, preview store.Preview) error {
	m.byToken.Store(token, preview)
	time.AfterFunc(time.Until(preview.ExpiresAt), func() { m.byToken.Delete(token) })
	return nil
}

func (m *memoryPreviews) GetPreview(_ context.Context, token string) (store.Preview, error) {
	if preview, ok := m.byToken.Load(token); ok {
		return preview.(store.Preview), nil
	}
	return store.Preview{}, store.ErrNotFound
}

// CreatePreview returns a token that stands for a port. Nothing need listen there yet.
// seal, if set, gives the preview's Seal.
func (p Ports) CreatePreview(
	ctx context.Context, options protocol.PreviewOptions, seal func(keyID, token string) string,
) (token string, preview store.Preview, err error) {
	if err := options.Validate(); err != nil {
		return "", preview, err
	}
	done, err := p.space.admit()
	if err != nil {
		return "", preview, err
	}
	defer done()
	ttl := defaultPreviewTTL
	if options.TTLSeconds != nil {
		ttl = time.Duration(*options.TTLSeconds) * time.Second
	}
	token = strings.ToLower(rand.Text()[:PreviewTokenLength])
	preview = store.Preview{
		SpaceID: p.space.id, Port: options.Port, ExpiresAt: store.Now().Add(ttl), KeyID: p.caller.KeyID,
	}
	if seal != nil {
		preview.Seal = seal(p.caller.KeyID, token)
	}
	if err := p.space.service.previews.CreatePreview(ctx, token, preview); err != nil {
		return "", preview, err
	}
	p.space.auditDecision(protocol.AuditEntry{Action: "createPreview", Target: strconv.Itoa(options.Port)}, nil)
	return token, preview, nil
}

// FindPreview returns what a token stands for, or ErrNoPreview.
func (s *Service) FindPreview(ctx context.Context, token string) (store.Preview, error) {
	preview, err := s.previews.GetPreview(ctx, token)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.Preview{}, err
	}
	if !time.Now().Before(preview.ExpiresAt) || s.keys.Context(preview.KeyID).Err() != nil {
		return store.Preview{}, ErrNoPreview
	}
	return preview, nil
}

// DialPreview is Ports.Dial for the holder of a preview's token.
func (s *Service) DialPreview(ctx context.Context, preview store.Preview) (conn *PortConn, err error) {
	target, err := s.Space(ctx, Caller{Admin: true}, preview.SpaceID)
	if err == nil {
		conn, err = target.Ports().Dial(ctx, preview.Port)
	}
	if protocol.CodeOf(err) == protocol.CodeSpaceNotFound {
		return nil, ErrNoPreview
	}
	return conn, err
}

// CheckDesktop judges and audits a request for the space's desktop. It goes by
// the rule for a terminal, since its editor has one.
func (h Space) CheckDesktop() error {
	if err := h.checkUsable(); err != nil {
		return err
	}
	decision := h.policy().Terminal()
	decision.Reason = "this space cannot have a desktop, whose editor has a terminal: " + decision.Reason
	if decision.Rule != "policy" { // that one is missing, and the advice is to restore it
		decision.Suggestion = "ask for it in a space that runs commands and has no rules for them"
	}
	return h.enforce(protocol.AuditEntry{Action: "desktop"}, decision)
}
