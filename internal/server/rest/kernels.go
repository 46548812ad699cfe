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
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/kernels/{context}/fork", handle: inSpaceWith(s, forkKernel),
		name: "forkKernel", summary: "Give a new context a copy of another's Python kernel, with all its variables",
		requestType: protocol.KernelForkOptions{}, responseTypes: []any{protocol.Kernel{}},
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden},
	}}
}

func listKernels(c *call, sp space.Space) (any, error) {
	return sp.Kernels().List(c.ctx)
}

func forkKernel(c *call, sp space.Space, options protocol.KernelForkOptions) (any, error) {
	return sp.Kernels().Fork(c.ctx, c.request.PathValue("context"), options, nil)
}

func stopKernel(c *call, sp space.Space) (any, error) {
	name := c.request.PathValue("context")
	return stoppedKernel{name, true}, sp.Kernels().Stop(c.ctx, name)
}
