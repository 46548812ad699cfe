package rest

import (
	"fmt"
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

type health struct {
	Status string `json:"status" enum:"ok,ready"`
}

func (s *server) health(c *call) (any, error) {
	c.sendJSON(http.StatusOK, health{"ok"})
	return nil, nil
}

func (s *server) ready(c *call) (any, error) {
	if err := s.Service.Ready(c.ctx); err != nil {
		// Anyone may ask, so the reason goes to the log alone.
		c.internalErr = fmt.Errorf("not ready: %w", err)
		return nil, protocol.Errorf(protocol.CodeUnavailable, "the server is not ready")
	}
	c.sendJSON(http.StatusOK, health{"ready"})
	return nil, nil
}
