package rest

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A route is one method at one path, with all that the OpenAPI document says of it.
type route struct {
	method, pattern string
	// handle returns the envelope's data. Where it writes the response itself, that is nil.
	handle func(*call) (any, error)
	access access
	query  []parameter

	name, group, summary, description string
	// requestType and responseTypes hold zero values of the types of the JSON body and of the response's data.
	requestType   any
	bodyOptional  bool
	responseTypes []any
	// consumes and produces list the other media types.
	consumes, produces []string
	// eventTypes holds zero values of the types in a stream of server-sent events, unless that is a run's.
	eventTypes []any
	// status is that of a success, if not 200.
	status int
	// mayAwaitApproval is set where a run that stops for approval makes that status 200.
	mayAwaitApproval bool
	// noIdempotency is set for a POST to which idempotency keys do not apply.
	noIdempotency bool
	// urgent, if set, says whether a request stops or unblocks work. A key's ordinary limits do not refuse
	// those.
	urgent func(*call) bool
	// locate finds the replica that must answer. Under a space's path the default is the one that holds the
	// space's lease, unless anyReplica says that the answer is in the database.
	locate     locator
	anyReplica bool
	// errorStatuses lists the statuses beyond those that its access, path and method imply.
	errorStatuses []int
	// undocumented keeps a route out of the OpenAPI document: it is internal, or speaks a protocol of its own.
	undocumented bool
}

func (r route) successStatus() int { return cmp.Or(r.status, http.StatusOK) }

func (s *server) routeTable() []route {
	return slices.Concat(
		inGroup("Runs", s.runRoutes()), inGroup("Spaces", s.spaceRoutes()), inGroup("Processes", s.processRoutes()),
		inGroup("Ports", s.portRoutes()), inGroup("Tasks", s.taskRoutes()),
		inGroup("Capabilities", s.capabilityRoutes()), inGroup("Tools", s.toolRoutes()),
		inGroup("Sessions", s.shellSessionRoutes()), inGroup("Secrets", s.secretRoutes()),
		inGroup("Kernels", s.kernelRoutes()), inGroup("Files", s.fileRoutes()),
		inGroup("Snapshots and images", s.imageRoutes()), inGroup("Server", s.serverRoutes()),
		s.mcpRoutes(), s.consoleRoutes(), s.peerRoutes(),
	)
}

func inGroup(group string, routes []route) []route {
	for i := range routes {
		routes[i].group = group
	}
	return routes
}

func filter[Value ~string](name string, values ...Value) parameter {
	p := parameter{name: name, kind: choice, description: "Only those with this " + name + "."}
	for _, value := range values {
		p.choices = append(p.choices, string(value))
	}
	return p
}

func listParameters[Status ~string](statuses ...Status) []parameter {
	return append(pageParameters(), filter("status", statuses...))
}

func pageParameters() []parameter {
	return []parameter{
		{
			name: "limit", kind: integer, minimum: 1, maximum: space.MaxPageSize,
			description: "The most to return; 20 by default.",
		},
		{name: "offset", kind: integer, maximum: math.MaxInt32, description: "How many to skip."},
	}
}

func (s *server) runRoutes() []route {
	const streaming = "Answers when the run has ended or waits for approval, or streams it with `Accept: " +
		"text/event-stream`. A dropped connection does not stop it."
	run := []any{protocol.Run{}}
	return []route{{
		method: http.MethodPost, pattern: "/v1/runs", handle: s.runOnce,
		name: "runOnce", summary: "Run operations in a fresh space, then destroy it", description: streaming,
		requestType: protocol.OneShot{}, responseTypes: run, produces: []string{mediaEvents},
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden, http.StatusNotFound},
	}, {
		method: http.MethodGet, pattern: "/v1/runs", handle: s.listAwaitingRuns,
		name: "listAwaitingRuns", summary: "List the runs that wait for approval in any space, newest first",
		query: append(pageParameters(), parameter{
			name: "status", kind: choice, choices: []string{string(protocol.RunAwaitingApproval)}, required: true,
			description: "Other runs are listed by space.",
		}),
		responseTypes: []any{[]protocol.Run{}},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/runs", handle: inSpaceWith(s, s.createRun),
		name: "createRun", summary: "Run operations in a space", description: streaming,
		requestType: protocol.Message{}, responseTypes: run, produces: []string{mediaEvents},
		status: http.StatusCreated, mayAwaitApproval: true,
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/runs", handle: s.listRuns, anyReplica: true,
		name: "listRuns", summary: "List a space's runs, newest first",
		query: listParameters(protocol.RunRunning, protocol.RunCompleted,
			protocol.RunAwaitingApproval, protocol.RunCancelled, protocol.RunError),
		responseTypes: []any{[]protocol.Run{}},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/runs/{run}", handle: s.getRun, anyReplica: true,
		name: "getRun", summary: "Get a run", responseTypes: run,
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/runs/{run}/cancel", handle: s.cancelRun, urgent: always,
		name: "cancelRun", summary: "Cancel a run", responseTypes: run,
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/runs/{run}/signal", handle: s.signalRun, urgent: always,
		name: "signalRun", summary: "Signal the process group of a run's command",
		description: "The signal goes to the `shell` operation that is running, or else to the next.",
		requestType: protocol.ProcessSignal{}, responseTypes: run,
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/runs/{run}/attach", handle: s.attachRun,
		name: "attachRun", summary: "Stream the input of a run's command over WebSocket",
		description: "It answers once a `shell` operation with `openStdin` starts. Binary frames carry its input, " +
			"and the text frame `{\"type\": \"eof\"}` ends it. Closing the socket before that kills the command.",
		status: http.StatusSwitchingProtocols, errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/runs/{run}/resume", handle: s.resumeRun, urgent: always,
		name: "resumeRun", summary: "Answer the approval that a run waits for",
		description: "Only the first answer counts. " + streaming,
		requestType: protocol.Resumption{}, responseTypes: run, produces: []string{mediaEvents},
	}}
}

func (s *server) spaceRoutes() []route {
	oneSpace := []any{protocol.Space{}}
	return []route{{
		method: http.MethodPost, pattern: "/v1/spaces", handle: s.createSpace,
		name: "createSpace", summary: "Create a space",
		requestType: protocol.SpaceOptions{}, bodyOptional: true, responseTypes: oneSpace,
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden, http.StatusNotFound},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces", handle: s.listSpaces,
		name: "listSpaces", summary: "List spaces, newest first",
		query: append(
			listParameters(protocol.SpaceCreating, protocol.SpaceReady,
				protocol.SpaceRunning, protocol.SpacePaused, protocol.SpaceDestroyed),
			parameter{
				name: "metadata", kind: family, description: "`metadata.KEY=VALUE`: only spaces with that value.",
			},
		),
		responseTypes: []any{[]protocol.Space{}},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}", handle: s.getSpace,
		name: "getSpace", summary: "Get a space", responseTypes: oneSpace,
	}, {
		method: http.MethodPatch, pattern: "/v1/spaces/{id}", handle: inSpaceWith(s, updateSpace),
		name: "updateSpace", summary: "Change a space",
		description: "Metadata is merged key by key, and null removes a key. " +
			"Policy overrides are laid over the space's own, field by field.",
		requestType: protocol.SpaceUpdate{}, responseTypes: oneSpace, errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodDelete, pattern: "/v1/spaces/{id}", handle: s.destroySpace, urgent: always,
		name: "destroySpace", summary: "Destroy a space and its files", description: "It may be repeated.",
		responseTypes: []any{destroyedSpace{}},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/extend", handle: inSpaceWith(s, extendSpace),
		name: "extendSpace", summary: "Put off a space's expiry", requestType: extension{}, responseTypes: oneSpace,
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/usage", handle: s.inSpace(getUsage),
		name: "getUsage", summary: "Measure what a space takes up",
		description:   "It neither wakes a space nor keeps it awake.",
		responseTypes: []any{protocol.SpaceUsage{}},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/audit", handle: s.listAudit,
		name: "listAudit", summary: "List a space's audit log, newest first",
		description: "`status` selects by outcome.",
		query: append(
			listParameters(protocol.OutcomeAllowed, protocol.OutcomeDenied,
				protocol.OutcomeAsked, protocol.OutcomeApproved, protocol.OutcomeFailed),
			filter("kind", protocol.AuditDecision, protocol.AuditApproval,
				protocol.AuditConnection, protocol.AuditPolicy, protocol.AuditCapability),
		),
		responseTypes: []any{[]protocol.AuditEntry{}},
	}}
}

func (s *server) serverRoutes() []route {
	return []route{{
		method: http.MethodGet, pattern: "/health", handle: s.health, access: accessPublic,
		name: "getHealth", summary: "Whether the server is up", responseTypes: []any{health{}},
	}, {
		method: http.MethodGet, pattern: "/health/ready", handle: s.ready, access: accessPublic,
		name: "getReadiness", summary: "Whether the server takes work", responseTypes: []any{health{}},
		errorStatuses: []int{http.StatusServiceUnavailable},
	}, {
		method: http.MethodGet, pattern: "/metrics", handle: s.metrics.serve, access: accessAdmin,
		name: "getMetrics", summary: "Prometheus metrics", produces: []string{"text/plain"},
	}, {
		method: http.MethodGet, pattern: "/v1/openapi.json", handle: s.openAPI, access: accessPublic,
		name: "getOpenAPI", summary: "This document", produces: []string{mediaJSON},
	}, {
		method: http.MethodGet, pattern: "/v1/docs", handle: s.docs, access: accessPublic,
		name: "getDocs", summary: "This document as a page", produces: []string{"text/html"},
	}, {
		method: http.MethodGet, pattern: "/v1/docs/{asset}", handle: s.docsAsset, access: accessPublic,
		name: "getDocsAsset", summary: "A script or style sheet of that page",
		produces: []string{"text/javascript", "text/css"},
	}}
}
