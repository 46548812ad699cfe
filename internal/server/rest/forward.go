package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/fnv"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// A space is live in one replica, and the others are reverse proxies for it. Its locks, timers, approvals and
// connections therefore work as on a single server, with no second implementation. The database only names the
// replica, and the request goes there over HTTP: a body may be 16 MiB and a stream has no end, whereas
// PostgreSQL's NOTIFY carries 8 kB and is lost in a restart.

const (
	// takeoverTimeout is how long an unreachable replica is retried. It is longer than a dead replica's lease.
	takeoverTimeout  = 15 * time.Second
	relocateInterval = 200 * time.Millisecond
	// affinitySlots bounds what the database keeps of a key's MCP clients, whatever their names.
	affinitySlots = 64
)

// A locator returns the replica that must answer a call, or "" for this one.
type locator func(*call) (replicaID string, err error)

// locatorOf returns nil for a route that any replica can answer.
func (s *server) locatorOf(r *route) locator {
	if r.locate == nil && !r.anyReplica && strings.HasPrefix(r.pattern, "/v1/spaces/{id}") {
		return func(c *call) (string, error) { return s.Service.Locate(c.ctx, c.caller, c.spaceID()) }
	}
	return r.locate
}

// forward proxies the call to the replica that locate names, unless that is this one. While that replica is
// unreachable, it locates and tries again: nothing has been sent yet, and the replica may be dead and its spaces
// about to be taken over.
func (s *server) forward(c *call, locate locator) (answered bool, err error) {
	if s.Member == nil || locate == nil {
		return false, nil
	}
	deadline := time.Now().Add(takeoverTimeout)
	for {
		id, err := locate(c)
		if err != nil || id == "" || id == s.Member.ID() {
			return false, err
		}
		err = s.proxyTo(c, id)
		if err == nil {
			return true, nil
		}
		if cancelled := c.request.Context().Err(); cancelled != nil {
			return false, cancelled
		}
		if !errors.Is(err, replica.ErrUnreachable) || c.hops > 0 || time.Now().After(deadline) {
			c.internalErr = err
			return false, err
		}
		time.Sleep(relocateInterval)
	}
}

func (s *server) proxyTo(c *call, id string) (err error) {
	// A retry with an idempotency key is forwarded only after it has been admitted here.
	s.admission.refund(c)
	if c.route != nil && c.request.Method == http.MethodPost { // it may be a run, which a shutdown waits for
		defer s.Service.TrackForward()()
	}
	request, body := *c.request, &revocableBody{reader: &c.content}
	request.Body = body
	if c.content.ended {
		body.reader = bytes.NewReader(c.body)
	}
	c.response.status, err = s.Member.Forward(c.response, &request, id, c.hops)
	body.revoke(c.response.control)
	if err == nil && c.request.ContentLength != 0 && !c.content.ended {
		c.linger()
	}
	return err
}

// A revocableBody is a request's body as given to an http.Transport. The transport may go on reading after an
// early response, but net/http forbids a read once the handler has returned.
type revocableBody struct {
	mu     sync.Mutex
	reader io.Reader // nil after revoke
}

func (b *revocableBody) Read(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.reader.Read(into)
}

func (*revocableBody) Close() error { return nil }

// revoke waits for a read in progress, and makes later ones fail.
func (b *revocableBody) revoke(control *http.ResponseController) {
	if !b.mu.TryLock() {
		_ = control.SetReadDeadline(time.Now().Add(lingerTimeout))
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	b.reader = nil
}

func (s *server) forwardPreview(w http.ResponseWriter, r *http.Request, spaceID string) (answered bool, err error) {
	if s.Member == nil {
		return false, nil
	}
	c := newCall(w, r, s.StallTimeout)
	clear(w.Header()) // newCall set the API's headers, but this origin belongs to a program in a space
	answered, err = s.forward(c, func(c *call) (string, error) {
		return s.Service.Locate(c.ctx, space.Caller{Admin: true}, spaceID)
	})
	if err != nil && c.response.status != 0 {
		panic(http.ErrAbortHandler) // only a broken connection can say that the body is not whole
	}
	if !answered {
		_ = c.response.control.SetReadDeadline(time.Time{})
	}
	return answered, err
}

func (s *server) locateOffer(c *call) (string, error) {
	return s.Service.Capabilities(c.caller).Locate(c.ctx, c.request.PathValue("name"))
}

// locateMCPClient keeps a client with the replica that has its session and its own space.
func (s *server) locateMCPClient(c *call) (string, error) {
	replicaID, name, known := mcpserver.AffinityOf(c.request)
	if !known {
		return "", nil
	}
	if replicaID != "" && s.Member.Alive(replicaID) {
		return replicaID, nil
	}
	slot := fnv.New32a()
	_, _ = slot.Write([]byte(name))
	return s.Store.Affinity(c.ctx, c.caller.KeyID, int(slot.Sum32()%affinitySlots), s.Member.ID())
}

func (s *server) peerRoutes() []route {
	if s.Member == nil {
		return nil
	}
	return []route{{
		method: http.MethodPost, pattern: capability.PeerCallPath, handle: s.callForPeer,
		name: "callForPeer", access: accessPublic, undocumented: true, noIdempotency: true,
	}}
}

func (s *server) callForPeer(c *call) (any, error) {
	if !s.Member.FromPeer(c.request) {
		return nil, protocol.Errorf(protocol.CodeUnauthorized, "this route is for the server's other replicas")
	}
	var call capability.PeerCall
	body, err := c.readBody()
	if err == nil {
		err = json.Unmarshal(body, &call)
	}
	if err != nil {
		return nil, err
	}
	return s.Service.Capabilities(c.caller).CallForPeer(c.request.Context(), call) // the peer hangs up to cancel it
}
