package rest

import (
	"bytes"
	"context"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	mediaJSON   = "application/json"
	mediaBytes  = "application/octet-stream"
	mediaTar    = "application/x-tar"
	mediaEvents = "text/event-stream"
)

// A call is the state of one request and its response.
type call struct {
	// ctx is cancelled by a disconnect only for GET and HEAD. A request that changes something runs to its end.
	ctx       context.Context
	request   *http.Request
	requestID string
	route     *route
	caller    space.Caller
	query     query
	content   content
	body      []byte
	// bodyErr is why the body could not be read.
	bodyErr error
	// bodyMemory and replyMemory are its shares of the memory budget (see memory.go). They are nil until it is
	// admitted.
	bodyMemory, replyMemory *quota.Reservation
	// fromConsole marks a request by the console's pages, or for them.
	fromConsole bool
	// hops counts the replicas that have forwarded it.
	hops int
	// slot is the limit under which it counts as in flight. rateCharged says that it has used a token of its
	// key's rate.
	slot        *quota.Slots
	rateCharged bool
	// watch is set once the call's key is known.
	watch *keyWatch
	// claim is the record of the request's idempotency key, if it has one.
	claim *store.Request
	// retryWrite is a write to that record which failed because the database was unavailable.
	retryWrite func() error

	response *response
	// stream is set once the answer has begun as server-sent events.
	stream    *stream
	hasMore   *bool
	aborted   bool
	errorCode protocol.Code
	// internalErr is a failure of the server's own. It is logged, and never sent.
	internalErr error
	// interrupted says that the sandbox ended under the handler.
	interrupted bool
}

func newCall(w http.ResponseWriter, r *http.Request, stallTimeout time.Duration) *call {
	control := http.NewResponseController(w)
	c := &call{
		ctx: r.Context(), request: r, requestID: store.NewID("req_"), hops: replica.TakeHops(r),
		content:  content{body: r.Body, control: control, stallTimeout: stallTimeout},
		response: &response{ResponseWriter: w, control: control, stallTimeout: stallTimeout},
	}
	c.content.meter.call, c.response.meter.call = c, c
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		c.ctx = context.WithoutCancel(c.ctx)
	}
	if r.ContentLength != 0 {
		// net/http itself reads what is left of a body that no handler wanted.
		_ = control.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	header := w.Header()
	header.Set(headerRequestID, c.requestID)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	return c
}

func (c *call) spaceID() string { return c.request.PathValue("id") }
func (c *call) runID() string   { return c.request.PathValue("run") }

// readBody returns the whole body. It may be called again until decode, which frees the body.
func (c *call) readBody() (_ []byte, err error) {
	if c.content.ended || c.bodyErr != nil {
		return c.body, c.bodyErr
	}
	if c.request.ContentLength <= protocol.MaxMessageBytes {
		c.body, err = io.ReadAll(io.LimitReader(&countedBody{call: c}, protocol.MaxMessageBytes+1))
	}
	if max(c.request.ContentLength, int64(len(c.body))) > protocol.MaxMessageBytes {
		err = protocol.Errorf(protocol.CodeTooLarge,
			"the body is over the limit of %d MiB; send large files to PUT /v1/spaces/{id}/files/{path} as %s",
			protocol.MaxMessageBytes>>20, mediaBytes)
	}
	if err == nil {
		err = c.bodyMemory.Reserve(c.request.Context(), quota.ValuesCost(c.body))
	}
	c.bodyErr = err
	if err != nil {
		c.body = nil
		c.bodyMemory.Shrink(0)
	}
	return c.body, err
}

// decode reads the body as JSON whatever its Content-Type says, since curl labels it a form by default. That
// allows no cross-site request forgery, because a cookie alone never authenticates.
func (c *call) decode(into any) error {
	body, err := c.readBody()
	if err != nil || c.route.bodyOptional && len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	err = protocol.Decode(body, into)
	// A run may go on for long, and needs only the decoded values.
	c.body = nil
	c.bodyMemory.Shrink(c.bodyMemory.Size() - (quota.BodyCopies-retainedCopies)*int64(len(body)))
	return err
}

func (c *call) contentType() string {
	mediaType, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	return mediaType
}

// accepted negotiates the response's media type: JSON, or one that the route produces.
func (c *call) accepted() string {
	preferred, best := mediaJSON, 0.0
	for _, line := range c.request.Header["Accept"] {
		for item := range strings.SplitSeq(line, ",") {
			mediaType, parameters, _ := mime.ParseMediaType(item)
			quality, err := strconv.ParseFloat(parameters["q"], 64)
			if err != nil {
				quality = 1
			}
			// On a tie JSON loses, since libraries add it to Accept by default.
			special := slices.Contains(c.route.produces, mediaType) && quality > 0
			if special && (quality > best || quality == best && preferred == mediaJSON) ||
				mediaType == mediaJSON && quality > best {
				preferred, best = mediaType, quality
			}
		}
	}
	return preferred
}
