package mcpserver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	// maxClients bounds the clients of one key.
	maxClients = 256
	// clientTTL is how long an idle client's session is kept. It outlasts the space, so that the model can be
	// told of the loss: a host replaces a lost session silently, and the model would not learn that its files
	// are gone.
	clientTTL = 24 * time.Hour

	firstNotice = "[This call began a new, empty space.]"
)

// An httpClient is a client over HTTP, with its session.
type httpClient struct {
	*session
	key clientKey
	// connection is nil for a client without sessions.
	connection *mcp.ServerSession
	// timer and stopRevocationWatch are guarded by the handler's mu.
	timer               *time.Timer
	stopRevocationWatch func() bool
}

// A clientKey identifies a client in the handler's map.
type clientKey struct{ keyID, spaceID, name string }

// clientKey is the same for all of a key's clients that name one space, and have neither a session nor a name.
func (i Identity) clientKey() clientKey {
	kind, name := "client", i.Client
	if i.sessionID != "" {
		kind, name = "session", i.sessionID
	}
	// A name may be of any length.
	return clientKey{i.Caller.KeyID, i.SpaceID, fmt.Sprintf("%s %x", kind, sha256.Sum256([]byte(name)))}
}

// find returns the client or nil, and resets its idle time.
func (h *Handler) find(key clientKey) *httpClient {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.clients[key.keyID][key]
	if known != nil {
		known.touch()
	}
	return known
}

// findOrCreateSession returns the client's session, which it begins if there is none.
func (h *Handler) findOrCreateSession(
	identity Identity, connection *mcp.ServerSession, handle string,
) (*session, error) {
	key := identity.clientKey()
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.clients[key.keyID][key]; known != nil {
		known.touch()
		return known.session, nil
	}
	if err := h.evictIfFullLocked(key.keyID); err != nil {
		return nil, err
	}
	c := &httpClient{session: newSession(h.providerOf(identity), h.options.Stopping), key: key, connection: connection}
	c.handle = handle
	if connection == nil && identity.SpaceID == "" {
		c.nextNotice = firstNotice // nothing else would tell it that a restart of the server took its files
	}
	c.timer = time.AfterFunc(h.options.Idle, func() { h.checkIdle(c) })
	c.stopRevocationWatch = context.AfterFunc(h.options.Service.Keys().Context(key.keyID), func() { h.closeClient(c) })
	if h.clients[key.keyID] == nil {
		h.clients[key.keyID] = map[clientKey]*httpClient{}
	}
	h.clients[key.keyID][key] = c
	return c.session, nil
}

// evictIfFullLocked evicts the least recently used of a key's clients that have no call and no space of their
// own, since many never delete their session.
func (h *Handler) evictIfFullLocked(keyID string) error {
	if len(h.clients[keyID]) < maxClients {
		return nil
	}
	var oldest *httpClient
	var longest time.Duration
	for _, c := range h.clients[keyID] {
		if idle, inUse := c.idleTime(); !inUse && idle >= longest {
			oldest, longest = c, idle
		}
	}
	if oldest == nil {
		return protocol.Errorf(protocol.CodeAtCapacity,
			"this key has %d MCP clients at work; close one, or try again later", maxClients)
	}
	h.removeLocked(oldest)
	go h.closeClient(oldest)
	return nil
}

func (h *Handler) removeLocked(c *httpClient) {
	c.timer.Stop()
	c.stopRevocationWatch()
	if ofKey := h.clients[c.key.keyID]; ofKey[c.key] == c {
		delete(ofKey, c.key)
	}
}

// checkIdle runs on the client's timer. It releases an idle client's space, and after clientTTL closes its
// session.
func (h *Handler) checkIdle(c *httpClient) {
	next := h.options.Idle
	idle, _ := c.idleTime()
	switch {
	case idle >= max(clientTTL, next):
		h.closeClient(c)
	case idle >= next:
		h.logCleanupError(c.releaseIdle())
	default:
		next -= idle
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.clients[c.key.keyID][c.key] == c {
		c.timer.Reset(next)
	}
}

// closeClient ends a client's session and releases its space. It is idempotent.
func (h *Handler) closeClient(c *httpClient) {
	h.mu.Lock()
	h.removeLocked(c)
	h.mu.Unlock()
	h.logCleanupError(c.close())
	if c.connection != nil {
		_ = c.connection.Close() // its transport has nothing that can fail
	}
}

// logCleanupError ignores the service's own errors, which mean that the space is gone or the service is closing.
func (h *Handler) logCleanupError(err error) {
	if _, refused := errors.AsType[*protocol.Error](err); err != nil && !refused {
		h.options.Logger.Error("cannot destroy the space of an MCP client", "error", err)
	}
}
