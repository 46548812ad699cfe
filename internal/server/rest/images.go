package rest

import (
	"net/http"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

type deletedImage struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
}

func (s *server) imageRoutes() []route {
	oneSpace := []any{protocol.Space{}}
	return []route{{
		method: http.MethodPost, pattern: "/v1/spaces/{id}/snapshots", handle: inSpaceWith(s, snapshotSpace),
		name: "snapshotSpace", summary: "Save a space's files as an image",
		description: "The snapshot belongs to the key, and outlives the space.",
		requestType: protocol.SnapshotOptions{}, responseTypes: []any{protocol.Image{}},
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/fork", handle: inSpaceWith(s, forkSpace),
		name: "forkSpace", summary: "Create a space with another's files and settings",
		description: "Processes are not copied.",
		requestType: protocol.ForkOptions{}, bodyOptional: true, responseTypes: oneSpace,
		status: http.StatusCreated, errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/pause", handle: inSpaceWith(s, pauseSpace), urgent: always,
		name: "pauseSpace", summary: "End a space's processes and free its memory, or freeze them",
		description: "Its files stay, and any use wakes it.",
		requestType: protocol.PauseOptions{}, bodyOptional: true, responseTypes: oneSpace,
	}, {
		method: http.MethodPost, pattern: "/v1/builds", handle: s.buildImage, noIdempotency: true,
		name: "buildImage", summary: "Build an image from a Dockerfile",
		description: "The body is a form of two parts, `options` as JSON and then `context` as a tar archive, or the " +
			"options alone. A stream has `log` messages, and a last `image` or `error`. " +
			"A disconnect cancels the build.",
		requestType: protocol.BuildOptions{}, consumes: []string{mediaForm}, responseTypes: []any{protocol.Image{}},
		produces: []string{mediaEvents}, eventTypes: []any{protocol.BuildLog{}, protocol.Image{}, protocol.Error{}},
		status:        http.StatusCreated,
		errorStatuses: []int{http.StatusForbidden, http.StatusNotFound, http.StatusUnprocessableEntity},
	}, {
		method: http.MethodDelete, pattern: "/v1/builds/cache", handle: s.clearBuildCache,
		name: "clearBuildCache", summary: "Drop the caller's cached build steps, or every key's for an admin",
		responseTypes: []any{protocol.ClearedCache{}},
	}, {
		method: http.MethodGet, pattern: "/v1/images", handle: s.listImages,
		name: "listImages", summary: "List the caller's snapshots, then the server's images",
		query: pageParameters(), responseTypes: []any{[]protocol.Image{}},
	}, {
		method: http.MethodDelete, pattern: "/v1/images/{name...}", handle: s.removeImage,
		name: "removeImage", summary: "Delete a snapshot or an image",
		description:   "Only an admin deletes an image, or another key's snapshot, which it names as `NAME@KEY_ID`.",
		responseTypes: []any{deletedImage{}}, errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}}
}

func snapshotSpace(c *call, sp space.Space, options protocol.SnapshotOptions) (any, error) {
	return sp.Snapshot(c.ctx, options)
}

func forkSpace(c *call, sp space.Space, options protocol.ForkOptions) (any, error) {
	return infoOf(sp.Fork(c.ctx, options))
}

func pauseSpace(c *call, sp space.Space, options protocol.PauseOptions) (any, error) {
	if options.KeepProcesses {
		return sp.Freeze(c.ctx)
	}
	return sp.Pause(c.ctx)
}

func (s *server) listImages(c *call) (any, error) {
	images, err := s.Service.Images().List(c.ctx, c.caller)
	page, hasMore := space.PageOf(images, c.page())
	c.hasMore = &hasMore
	return page, err
}

func (s *server) removeImage(c *call) (any, error) {
	name := c.request.PathValue("name")
	return deletedImage{name, true}, s.Service.Images().Remove(c.ctx, c.caller, name)
}
