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

// A call is one request on its way to an answer.
type call struct {
	// ctx ends with the connection only where the request changes nothing.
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
	// bodyHold and answerHold are nil until the caller is known.
	bodyHold, answerHold *quota.Reservation
	// fromConsole marks a request by the console's pages, or for them.
	fromConsole bool
	// hops counts the replicas that have passed it on.
	hops int
	// place is where it counts as in flight, and rated says that it has counted towards its key's rate.
	place *quota.Slots
	rated bool
	// watch is set once the call's key is known.
	watch *keyWatch
	// claim is the record of the request's idempotency key, if it has one.
	claim *store.Request
	// unwritten is a write to that record which the database was away for.
	unwritten func() error

	response *response
	// stream is set once the answer has begun as server-sent events.
	stream  *stream
	hasMore *bool
	aborted bool
	outcome protocol.Code
	// fault is what went wrong on our side, for the log alone.
	fault error
	// interrupted says that the sandbox ended under the handler.
	interrupted bool
}

func newCall(w http.ResponseWriter, r *http.Request, patience time.Duration) *call {
	control := http.NewResponseController(w)
	c := &call{
		ctx: r.Context(), request: r, requestID: store.NewID("req_"), hops: replica.TakeHops(r),
		content:  content{body: r.Body, control: control, patience: patience},
		response: &response{ResponseWriter: w, control: control, patience: patience},
	}
	c.content.pace.call, c.response.pace.call = c, c
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		c.ctx = context.WithoutCancel(c.ctx)
	}
	if r.ContentLength != 0 {
		// net/http itself reads what is left of a body that no handler wanted.
		_ = control.SetReadDeadline(time.Now().Add(patience))
	}
	header := w.Header()
	header.Set(headerRequestID, c.requestID)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	return c
}

func (c *call) spaceID() string { return c.request.PathValue("id") }
func (c *call) runID() string   { return c.request.PathValue("run") }

// readBody returns the whole body, and may be repeated until decode.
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
		err = c.bodyHold.Reserve(c.request.Context(), quota.ValuesCost(c.body))
	}
	if c.bodyErr = err; err != nil {
		c.body = nil
		c.bodyHold.Shrink(0)
	}
	return c.body, err
}

// decode reads the body as JSON whatever its Content-Type says, since curl
// calls it a form. That opens nothing to other sites: no cookie alone is a credential.
func (c *call) decode(into any) error {
	body, err := c.readBody()
	if err != nil || c.route.bodyOptional && len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	err = protocol.Decode(body, into)
	// A run may go on for long, and needs only the decoded values.
	c.body = nil
	c.bodyHold.Shrink(c.bodyHold.Size() - (quota.BodyCopies-heldCopies)*int64(len(body)))
	return err
}

func (c *call) contentType() string {
	mediaType, _, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	return mediaType
}

// accepted returns the caller's favourite among JSON and the route's other forms.
func (c *call) accepted() string {
	favourite, best := mediaJSON, 0.0
	for _, line := range c.request.Header["Accept"] {
		for item := range strings.SplitSeq(line, ",") {
			mediaType, parameters, _ := mime.ParseMediaType(item)
			quality, err := strconv.ParseFloat(parameters["q"], 64)
			if err != nil {
				quality = 1
			}
			// On a tie JSON loses: it is what libraries ask for unbidden.
			special := slices.Contains(c.route.givesRaw, mediaType) && quality > 0
			if special && (quality > best || quality == best && favourite == mediaJSON) || mediaType == mediaJSON && quality > best {
				favourite, best = mediaType, quality
			}
		}
	}
	return favourite
}
