package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/coder/websocket"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Each message of an exec's WebSocket starts with one of these.
const (
	stdinChannel = iota
	stdoutChannel
	stderrChannel
	statusChannel
)

// maxErrorBytes bounds what is kept of the last two.
const maxErrorBytes = 1024

// A stream is a connection over the standard input and output of a process that is added to a pod.
type stream struct {
	conn *websocket.Conn
	// message is the rest of one on stdoutChannel.
	message        io.Reader
	stderr, status []byte
	// onKill, unless nil, is called before the end is reported, if the process was killed.
	onKill func()

	writing sync.Mutex
	packet  []byte
}

func (a *api) dial(ctx context.Context, pod string) (*stream, error) {
	address := a.request(http.MethodGet, pods).Name(pod).SubResource("exec").Param("container", mainContainer).
		Param("command", wire.PodGuest).Param("command", wire.PodConnectArg).
		Param("stdin", "true").Param("stdout", "true").Param("stderr", "true").URL()
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, response, err := websocket.Dial(ctx, address.String(), &websocket.DialOptions{ //nolint:bodyclose // Dial has
		HTTPClient: a.upgrades, Subprotocols: []string{"v5.channel.k8s.io", "v4.channel.k8s.io"},
	})
	if err != nil {
		var refusal meta.Status
		if response != nil && response.Body != nil && json.NewDecoder(response.Body).Decode(&refusal) == nil &&
			refusal.Message != "" {
			return nil, unavailable("Kubernetes refused to connect to the pod %s: %s", pod, refusal.Message)
		}
		return nil, wrapAPIError(err)
	}
	conn.SetReadLimit(-1) // messages are read in pieces
	return &stream{conn: conn}, nil
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		if s.message != nil {
			n, err := s.message.Read(p)
			if errors.Is(err, io.EOF) {
				s.message, err = nil, nil
			}
			if n > 0 || err != nil {
				return n, err
			}
			continue
		}
		_, message, err := s.conn.Reader(context.Background())
		if err != nil {
			return 0, s.closeError(err)
		}
		var channel [1]byte
		_, _ = io.ReadFull(message, channel[:]) // a failure comes again from the next call
		switch channel[0] {
		case stdoutChannel:
			s.message = message
		case stderrChannel:
			s.stderr = keepStart(s.stderr, message)
		case statusChannel:
			s.status = keepStart(s.status, message)
		default:
			keepStart(nil, message)
		}
	}
}

func keepStart(kept []byte, message io.Reader) []byte {
	more, _ := io.ReadAll(io.LimitReader(message, int64(maxErrorBytes-len(kept))))
	_, _ = io.Copy(io.Discard, message)
	return append(kept, more...)
}

// closeError returns the process's stderr and the exec's status as the error, if there is either.
func (s *stream) closeError(err error) error {
	var status meta.Status
	_ = json.Unmarshal(s.status, &status) // there may be none
	if s.onKill != nil && strings.HasSuffix(status.Message, " 137") {
		s.onKill()
	}
	if message := strings.TrimSpace(string(s.stderr) + " " + status.Message); message != "" {
		return fmt.Errorf("the connection ended with %q", message)
	}
	return err
}

func (s *stream) Write(p []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.packet = append(append(s.packet[:0], stdinChannel), p...)
	if err := s.conn.Write(context.Background(), websocket.MessageBinary, s.packet); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (s *stream) Close() error {
	_ = s.conn.CloseNow() // it may have ended already
	return nil
}
