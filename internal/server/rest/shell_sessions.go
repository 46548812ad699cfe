package rest

import (
	"net/http"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type stoppedSession struct {
	Name    string `json:"name"`
	Stopped bool   `json:"stopped"`
}

func (s *server) shellSessionRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/v1/spaces/{id}/sessions", handle: s.inSpace(listSessions),
		name: "listSessions", summary: "List the sessions that shell operations have started",
		responseTypes: []any{[]protocol.Session{}},
	}, {
		method: http.MethodDelete, pattern: "/v1/spaces/{id}/sessions/{session}",
		handle: s.inSpace(stopSession), urgent: always,
		name: "stopSession", summary: "Stop a session, with all that its commands started",
		responseTypes: []any{stoppedSession{}},
	}}
}

func listSessions(c *call, sp space.Space) (any, error) {
	return sp.Sessions().List(c.ctx)
}

func stopSession(c *call, sp space.Space) (any, error) {
	name := c.request.PathValue("session")
	return stoppedSession{name, true}, sp.Sessions().Stop(c.ctx, name)
}
