package browser

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
	"github.com/coder/websocket"
)

const (
	// maxMessage holds a screenshot or a page's text.
	maxMessage = 16 << 20
	// All else has these limits, since a few bytes of JSON can stand for a large struct.
	maxStructure, maxObjects = 4 << 20, 16 << 10
	// origin is never dialled. Chromium answers only to this name or to an address.
	origin = "http://localhost"
)

var (
	errDisconnected = errors.New("the browser stopped, perhaps for lack of memory; the next call starts it again")
	errCrashed      = errors.New("the page crashed, perhaps for lack of memory; browser_navigate replaces it")
	errClosed       = errors.New("the tab was closed")
	errTooLarge     = errors.New("the browser's answer is too large")
)

// A message is a reply or an event.
type message struct {
	ID        int              `json:"id"`
	SessionID target.SessionID `json:"sessionId"`
	Method    string           `json:"method"`
	Params    json.RawMessage  `json:"params"`
	Result    json.RawMessage  `json:"result"`
	Error     *commandError    `json:"error"`
}

// A commandError is the browser's error reply, such as to a command for a document that has just gone.
type commandError struct {
	Message string `json:"message"`
}

func (e *commandError) Error() string { return fmt.Sprintf("the browser says %.200q", e.Message) }

// A conn carries DevTools commands. It queues nothing, so a browser that
// floods it costs the memory of one message.
type conn struct {
	socket *websocket.Conn
	// ctx ends with the connection.
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan<- message
}

func withinLimits(data []byte) bool {
	return len(data) < maxStructure && bytes.Count(data, []byte("{")) <= maxObjects
}

// fetch decodes one of the endpoint's documents.
func fetch(ctx context.Context, client *http.Client, path string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, origin+path, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("DevTools answers with status %d", response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxStructure))
	if err != nil {
		return err
	}
	if !withinLimits(data) || json.Unmarshal(data, into) != nil {
		return errors.New("the answer on the browser's port is not that of DevTools, or is too large")
	}
	return nil
}

func dial(ctx context.Context, client *http.Client, path string) (*conn, error) {
	//nolint:bodyclose // the library owns it
	socket, _, err := websocket.Dial(ctx, origin+path, &websocket.DialOptions{HTTPClient: client})
	if err != nil {
		return nil, fmt.Errorf("cannot connect to the browser: %.300q", err.Error())
	}
	socket.SetReadLimit(-1) // listen has its own
	c := &conn{socket: socket, waiting: map[int]chan<- message{}}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c, nil
}

func (c *conn) close() {
	c.cancel(errDisconnected)
	_ = c.socket.CloseNow() // it may be broken already
}

// listen returns when the connection has ended. handle gets the events in order, and must not wait for a reply.
func (c *conn) listen(handle func(message)) {
	defer c.close()
	for {
		_, reader, err := c.socket.Reader(c.ctx)
		if err != nil {
			return
		}
		data, err := io.ReadAll(io.LimitReader(reader, maxMessage))
		if err != nil {
			return
		}
		var m message
		if len(data) == maxMessage { // an honest page can cause that, with a data: URL
			_, _ = fmt.Sscanf(string(data[:32]), `{"id":%d`, &m.ID) // an event has none
			m.Result = data
			_, err = io.Copy(io.Discard, reader)
		} else {
			err = json.Unmarshal(data, &m)
		}
		switch {
		case err != nil:
			return
		case m.ID != 0:
			select {
			case c.take(m.ID) <- m:
			default: // nobody waits for it
			}
		case withinLimits(m.Params):
			handle(m)
		}
	}
}

func (c *conn) expect(reply chan<- message) (id int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = reply
	return c.lastID
}

func (c *conn) take(id int) chan<- message {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.waiting, id)
	return c.waiting[id]
}

// A session addresses a tab or a frame, or without an id the browser itself.
type session struct {
	*conn
	id target.SessionID
}

// post sends a command, and does not wait for its reply.
func (s session) post(id int, method string, params any) error {
	data, err := json.Marshal(struct {
		ID        int              `json:"id"`
		SessionID target.SessionID `json:"sessionId,omitempty"`
		Method    string           `json:"method"`
		Params    any              `json:"params"`
	}{id, s.id, method, params})
	if err == nil && s.socket.Write(s.ctx, websocket.MessageText, data) != nil {
		s.close()
		err = context.Cause(s.ctx)
	}
	return err
}

func (s session) exchange(ctx context.Context, method string, params, result any) error {
	replies := make(chan message, 1)
	id := s.expect(replies)
	defer s.take(id)
	if err := s.post(id, method, params); err != nil {
		return err
	}
	fits := withinLimits
	switch result.(type) {
	case *page.CaptureScreenshotResult, *evaluation:
		fits = func(data []byte) bool { return len(data) < maxMessage }
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	case reply := <-replies:
		switch {
		case reply.Error != nil:
			return reply.Error
		case !fits(reply.Result):
			return errTooLarge
		case json.Unmarshal(reply.Result, result) != nil:
			return fmt.Errorf("the browser's answer to %s is malformed", method)
		}
		return nil
	}
}

// query sends a command, and returns its result. Any pointer in its result may be nil.
func query[P, R any](ctx context.Context, s session, command cdp.Command[P, R], params P) (result R, err error) {
	err = s.exchange(ctx, command.Method, params, &result)
	return result, err
}

// execute sends a command, waits for it, and discards its result.
func execute[P, R any](ctx context.Context, s session, command cdp.Command[P, R], params P) error {
	return s.exchange(ctx, command.Method, params, &cdp.Empty{})
}

// on calls handle if m is that event.
func on[E any](m message, event cdp.Event[E], handle func(E)) {
	var params E
	if m.Method == event.Method && json.Unmarshal(m.Params, &params) == nil {
		handle(params)
	}
}
