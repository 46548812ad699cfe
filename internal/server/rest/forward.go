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

const (
	// takeoverPatience outlasts the lease of a replica that has just died.
	takeoverPatience = 15 * time.Second
	relocateEvery    = 200 * time.Millisecond
	// affinitySlots bounds what the database keeps of a key's MCP clients, whatever their names.
	affinitySlots = 64
)

// A locator returns the replica that must answer a call, or "" for this one.
type locator func(*call) (replicaID string, err error)

// locatorOf returns nil for a route that any replica can answer.
func (s *server) locatorOf(r *route) locator {
	if r.locate == nil && !r.recordsOnly && strings.HasPrefix(r.pattern, "/v1/spaces/{id}") {
		return func(c *call) (string, error) { return s.Service.Locate(c.ctx, c.caller, c.spaceID()) }
	}
	return r.locate
}

// passOn has another replica answer the call, if one must. While that replica
// cannot be reached it waits, and asks again: nothing has been sent, and the
// replica may be dead and about to be replaced.
func (s *server) passOn(c *call, locate locator) (answered bool, err error) {
	if s.Member == nil || locate == nil {
		return false, nil
	}
	for deadline := time.Now().Add(takeoverPatience); ; {
		id, err := locate(c)
		if err != nil || id == "" || id == s.Member.ID() {
			return false, err
		}
		if err = s.forward(c, id); err == nil {
			return true, nil
		}
		if gone := c.request.Context().Err(); gone != nil {
			return false, gone
		}
		if !errors.Is(err, replica.ErrUnreachable) || c.hops > 0 || time.Now().After(deadline) {
			c.fault = err
			return false, err
		}
		time.Sleep(relocateEvery)
	}
}

func (s *server) forward(c *call, id string) (err error) {
	// A repeat learns where to go only once it has been admitted.
	s.admission.handOver(c)
	if c.route != nil && c.request.Method == http.MethodPost { // it may be a run, which a shutdown waits for
		defer s.Service.TrackForward()()
	}
	request, body := *c.request, &lentBody{reader: &c.content}
	if request.Body = body; c.content.ended {
		body.reader = bytes.NewReader(c.body)
	}
	c.response.status, err = s.Member.Forward(c.response, &request, id, c.hops)
	if body.takeBack(c.response.control); err == nil && c.request.ContentLength != 0 && !c.content.ended {
		c.linger()
	}
	return err
}

// A lentBody is a request's body in the hands of a transport, which goes on reading after an early answer.
type lentBody struct {
	mu     sync.Mutex
	reader io.Reader // nil once it is taken back
}

func (b *lentBody) Read(into []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reader == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.reader.Read(into)
}

func (*lentBody) Close() error { return nil }

// takeBack waits for a read in progress.
func (b *lentBody) takeBack(control *http.ResponseController) {
	if !b.mu.TryLock() {
		_ = control.SetReadDeadline(time.Now().Add(lingerTime))
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	b.reader = nil
}

func (s *server) passPreviewOn(w http.ResponseWriter, r *http.Request, spaceID string) (answered bool, err error) {
	if s.Member == nil {
		return false, nil
	}
	c := newCall(w, r, s.StallTimeout)
	clear(w.Header()) // they are the API's, and this origin is a program's
	answered, err = s.passOn(c, func(c *call) (string, error) { return s.Service.Locate(c.ctx, space.Caller{Admin: true}, spaceID) })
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
	home, name, known := mcpserver.Whereabouts(c.request)
	if !known {
		return "", nil
	}
	if home != "" && s.Member.Alive(home) {
		return home, nil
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
		name: "callForPeer", access: anyone, unlisted: true, neverReplayed: true,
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
