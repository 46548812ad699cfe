package protocol

import "fmt"

// Code names a kind of failure. Programs may rely on it.
type Code string

// The error codes.
const (
	CodeValidation    Code = "VALIDATION_ERROR"
	CodeUnauthorized  Code = "UNAUTHORIZED"
	CodeForbidden     Code = "FORBIDDEN"
	CodeNotFound      Code = "NOT_FOUND"
	CodeSpaceNotFound Code = "SPACE_NOT_FOUND"
	CodeRunNotFound   Code = "RUN_NOT_FOUND"
	CodeFileNotFound  Code = "FILE_NOT_FOUND"
	CodeImageNotFound Code = "IMAGE_NOT_FOUND"
	CodeConflict      Code = "CONFLICT"
	CodeTooLarge      Code = "TOO_LARGE"
	CodeAtCapacity    Code = "AT_CAPACITY"
	CodeUnavailable   Code = "UNAVAILABLE"
	CodeInternal      Code = "INTERNAL_ERROR"
)

// An Error is a failure whose message is fit for the caller.
type Error struct {
	Code    Code           `json:"code"`
	Message string         `json:"message"`
	Details map[string]any `json:"details,omitempty"`
}

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }
