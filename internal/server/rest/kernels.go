package rest

import (
	"net/http"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type stoppedKernel struct {
	Context string `json:"context"`
	Stopped bool   `json:"stopped"`
}

func (s *server) kernelRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/v1/spaces/{id}/kernels", handle: s.inSpace(listKernels),
		name: "listKernels", summary: "List the kernels that code operations have started",
		responseTypes: []any{[]protocol.Kernel{}},
	}, {
		method: http.MethodDelete, pattern: "/v1/spaces/{id}/kernels/{context}",
		handle: s.inSpace(stopKernel), urgent: always,
		name: "stopKernel", summary: "Stop a context's kernels, with all that they started",
		responseTypes: []any{stoppedKernel{}},
	}}
}

func listKernels(c *call, sp space.Space) (any, error) {
	return sp.Kernels().List(c.ctx)
}

func stopKernel(c *call, sp space.Space) (any, error) {
	name := c.request.PathValue("context")
	return stoppedKernel{name, true}, sp.Kernels().Stop(c.ctx, name)
}
