package rest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/protocol"
)

// Headers that this API adds to HTTP's own.
const (
	headerRequestID      = "X-Request-Id"
	headerRunID          = "X-Run-Id"
	headerSpaceID        = "X-Space-Id"
	headerIdempotencyKey = "Idempotency-Key"
	headerReplayed       = "Idempotent-Replayed"
)

// statusClientClosed is nginx's status for a request whose client disconnected first. It shows in logs and
// metrics.
const statusClientClosed = 499

type meta struct {
	RequestID string `json:"requestId"`
	HasMore   *bool  `json:"hasMore,omitempty" doc:"In a list: whether another page follows."`
}

type success struct {
	Data any  `json:"data"`
	Meta meta `json:"meta"`
}

type failure struct {
	Error *protocol.Error `json:"error"`
	Meta  meta            `json:"meta"`
}

// A reply is an answer that has not been sent yet.
type reply struct {
	status int
	// body is a success, a failure, or one of them as a json.RawMessage.
	body any
}

// replyTo puts what a handler returned in its envelope.
func (c *call) replyTo(data any, err error) reply {
	meta := meta{RequestID: c.requestID}
	if err == nil {
		meta.HasMore = c.hasMore
		run, ok := data.(protocol.Run)
		if ok && c.route.mayAwaitApproval && run.Status == protocol.RunAwaitingApproval {
			return reply{http.StatusOK, success{data, meta}}
		}
		return reply{c.route.successStatus(), success{data, meta}}
	}
	_, c.interrupted = errors.AsType[space.Interrupted](err)
	var public *protocol.Error
	switch {
	case errors.As(err, &public):
	case c.stream == nil && c.response.broken, errors.Is(err, context.Canceled) && c.request.Context().Err() != nil:
		return reply{
			statusClientClosed, failure{protocol.Errorf(protocol.CodeUnavailable, "the request was given up"), meta},
		}
	default:
		public = protocol.Errorf(protocol.CodeInternal,
			"the server failed; its log has the cause under %s", c.requestID)
	}
	c.errorCode = public.Code
	if public.Code == protocol.CodeInternal || errors.Is(err, store.ErrUnavailable) {
		c.internalErr = err
	}
	return reply{public.Code.HTTPStatus(), failure{public, meta}}
}

// send writes the reply: as a stream's last message, or as JSON if the handler has sent nothing itself.
func (c *call) send(reply reply) {
	switch {
	case c.stream != nil:
		c.stream.finish(reply)
		return
	case c.response.status != 0 && reply.status >= http.StatusBadRequest:
		// The status has been sent, so only aborting the connection can tell the client that the body is
		// incomplete.
		c.aborted = true
		return
	case c.response.status != 0:
		return
	}
	header := c.response.Header()
	switch reply.status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	}
	unread := c.request.ContentLength != 0 && !c.content.ended
	if unread {
		header.Set("Connection", "close")
		_ = c.response.control.EnableFullDuplex()
	}
	c.sendJSON(reply.status, reply.body)
	if unread && c.caller.KeyID != "" {
		c.linger()
	}
}

func (c *call) sendJSON(status int, body any) {
	text, err := encode(body)
	if err == nil && status == http.StatusOK && c.request.Method == http.MethodGet {
		// The size of a list is known only here. It fails instead of waiting for memory, since it is already
		// allocated.
		err = c.replyMemory.TryReserve(int64(len(text)) - c.replyMemory.Size())
	}
	if err != nil {
		c.send(c.replyTo(nil, err))
		return
	}
	c.sendBytes(status, mediaJSON, text)
}

func (c *call) sendBytes(status int, mediaType string, body []byte) {
	c.response.Header().Set("Content-Type", mediaType)
	c.response.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.response.WriteHeader(status)
	// A write error means that the client is gone. The slot is released before the last byte, so that a client
	// which has its whole response is never refused its next request.
	last := max(len(body)-1, 0)
	_, _ = c.response.Write(body[:last])
	c.releaseSlot()
	_, _ = c.response.Write(body[last:])
	// The client need not wait for the log line.
	_ = c.response.flush()
}

// encode returns one line of JSON, with its newline.
func encode(value any) ([]byte, error) {
	if text, ok := value.(json.RawMessage); ok {
		return text, nil
	}
	return plainjson.MarshalLine(value)
}
