package rest

import (
	"net/http"

	"github.com/agent-spaces/spaces/protocol"
)

type stoppedKernel struct {
	Context string `json:"context"`
	Stopped bool   `json:"stopped"`
}

func (s *server) kernelRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/v1/spaces/{id}/kernels", handle: s.listKernels,
		name: "listKernels", summary: "List the kernels that code operations have started", gives: []any{[]protocol.Kernel{}},
	}, {
		method: http.MethodDelete, pattern: "/v1/spaces/{id}/kernels/{context}", handle: s.stopKernel, urgent: always,
		name: "stopKernel", summary: "Stop a context's kernels, with all that they started", gives: []any{stoppedKernel{}},
	}}
}

func (s *server) listKernels(c *call) (any, error) {
	return s.Service.ListKernels(c.ctx, c.caller, c.spaceID())
}

func (s *server) stopKernel(c *call) (any, error) {
	name := c.request.PathValue("context")
	return stoppedKernel{name, true}, s.Service.StopKernel(c.ctx, c.caller, c.spaceID(), name)
}
