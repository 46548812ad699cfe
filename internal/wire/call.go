package wire

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ReceiveRequest reads the frame that opens a call.
func (s *Stream) ReceiveRequest(request any) error {
	kind, payload, err := s.Receive()
	if err != nil {
		return err
	}
	if kind != KindRequest {
		return fmt.Errorf("a call began with a frame of kind %d", kind)
	}
	return json.Unmarshal(payload, request)
}

// Reply sends a call's last frame.
func (s *Stream) Reply(result any, err error) error {
	if err == nil {
		return s.SendJSON(KindResult, result)
	}
	failure := &Error{Reason: Invalid, Message: err.Error()}
	errors.As(err, &failure)
	// Messages quote the caller's input, and the host bounds a reply.
	const longest = 8 << 10
	return s.SendJSON(KindFailure, Error{
		Reason: failure.Reason, Message: failure.Message[:min(len(failure.Message), longest)],
	})
}
