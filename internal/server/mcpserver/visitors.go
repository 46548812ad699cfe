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
	// maxVisitors bounds the clients of one key.
	maxVisitors = 256
	// memory is how long a silent client is known. It outlasts its space, so that the model can be told of the loss.
	memory = 24 * time.Hour

	firstNotice = "[This call began a new, empty space.]"
)

// A visitor is a client over HTTP.
type visitor struct {
	*session
	address address
	// connection is nil for a client without sessions.
	connection *mcp.ServerSession
	// timer and unwatch, which stops the watch for its key's revocation, are guarded by the handler's mu.
	timer   *time.Timer
	unwatch func() bool
}

// An address is what a client is known by.
type address struct{ keyID, spaceID, name string }

// address is the same for all of a key's clients that name one space, and have neither a session nor a name.
func (v Visit) address() address {
	kind, name := "client", v.Client
	if v.sessionID != "" {
		kind, name = "session", v.sessionID
	}
	return address{v.Caller.KeyID, v.SpaceID, fmt.Sprintf("%s %x", kind, sha256.Sum256([]byte(name)))} // a name may be of any length
}

// find counts as a sign of life.
func (h *Handler) find(at address) *visitor {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.visitors[at.keyID][at]
	if known != nil {
		known.touch()
	}
	return known
}

// admit returns a visit's session, which it begins if there is none.
func (h *Handler) admit(visit Visit, connection *mcp.ServerSession, handle string) (*session, error) {
	at := visit.address()
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.visitors[at.keyID][at]; known != nil {
		known.touch()
		return known.session, nil
	}
	if err := h.makeRoomLocked(at.keyID); err != nil {
		return nil, err
	}
	v := &visitor{session: newSession(h.placeOf(visit), h.options.Stopping), address: at, connection: connection}
	v.handle = handle
	if connection == nil && visit.SpaceID == "" {
		v.news = firstNotice // nothing else would tell it that a restart of the server took its files
	}
	v.timer = time.AfterFunc(h.options.Idle, func() { h.review(v) })
	v.unwatch = context.AfterFunc(h.options.Service.Keys().Context(at.keyID), func() { h.dismiss(v) })
	if h.visitors[at.keyID] == nil {
		h.visitors[at.keyID] = map[address]*visitor{}
	}
	h.visitors[at.keyID][at] = v
	return v.session, nil
}

// makeRoomLocked forgets the client that has been silent longest among those
// with nothing to lose, since many leave without saying so.
func (h *Handler) makeRoomLocked(keyID string) error {
	if len(h.visitors[keyID]) < maxVisitors {
		return nil
	}
	var quietest *visitor
	var longest time.Duration
	for _, v := range h.visitors[keyID] {
		if idle, inUse := v.idleness(); !inUse && idle >= longest {
			quietest, longest = v, idle
		}
	}
	if quietest == nil {
		return protocol.Errorf(protocol.CodeAtCapacity, "this key has %d MCP clients at work; close one, or try again later", maxVisitors)
	}
	h.forgetLocked(quietest)
	go h.dismiss(quietest)
	return nil
}

func (h *Handler) forgetLocked(v *visitor) {
	v.timer.Stop()
	v.unwatch()
	if ofKey := h.visitors[v.address.keyID]; ofKey[v.address] == v {
		delete(ofKey, v.address)
	}
}

// review takes from a silent client its space, and later its session.
func (h *Handler) review(v *visitor) {
	next := h.options.Idle
	switch idle, _ := v.idleness(); {
	case idle >= max(memory, next):
		h.dismiss(v)
	case idle >= next:
		h.noteCleanup(v.rest())
	default:
		next -= idle
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.visitors[v.address.keyID][v.address] == v {
		v.timer.Reset(next)
	}
}

// dismiss may be repeated.
func (h *Handler) dismiss(v *visitor) {
	h.mu.Lock()
	h.forgetLocked(v)
	h.mu.Unlock()
	h.noteCleanup(v.close())
	if v.connection != nil {
		_ = v.connection.Close() // its transport has nothing that can fail
	}
}

// noteCleanup passes over the service's refusals: a space that is gone, or going with the service, needs no more.
func (h *Handler) noteCleanup(err error) {
	if _, refused := errors.AsType[*protocol.Error](err); err != nil && !refused {
		h.options.Logger.Error("cannot destroy the space of an MCP client", "error", err)
	}
}
