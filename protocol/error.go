package protocol

import (
	"errors"
	"fmt"
)

// Code names a kind of failure. Programs may rely on it.
type Code string

// The error codes.
const (
	CodeValidation       Code = "VALIDATION_ERROR"
	CodeUnauthorized     Code = "UNAUTHORIZED"
	CodeForbidden        Code = "FORBIDDEN"
	CodePolicyDenied     Code = "POLICY_DENIED"
	CodeNotFound         Code = "NOT_FOUND"
	CodeSpaceNotFound    Code = "SPACE_NOT_FOUND"
	CodeRunNotFound      Code = "RUN_NOT_FOUND"
	CodeFileNotFound     Code = "FILE_NOT_FOUND"
	CodeImageNotFound    Code = "IMAGE_NOT_FOUND"
	CodeProcessNotFound  Code = "PROCESS_NOT_FOUND"
	CodeTaskNotFound     Code = "TASK_NOT_FOUND"
	CodeMethodNotAllowed Code = "METHOD_NOT_ALLOWED"
	CodeConflict         Code = "CONFLICT"
	CodeNotSupported     Code = "NOT_SUPPORTED"
	CodeBuildFailed      Code = "BUILD_FAILED"
	CodeTooLarge         Code = "TOO_LARGE"
	CodeRateLimited      Code = "RATE_LIMITED"
	CodeAtCapacity       Code = "AT_CAPACITY"
	CodePortNotListening Code = "PORT_NOT_LISTENING"
	CodeBadGateway       Code = "BAD_GATEWAY"
	CodeUnavailable      Code = "UNAVAILABLE"
	CodeInternal         Code = "INTERNAL_ERROR"
)

// HTTPStatus returns the status of the responses that carry the code.
func (c Code) HTTPStatus() int {
	switch c {
	case CodeValidation, CodeNotSupported:
		return 400
	case CodeUnauthorized:
		return 401
	case CodeForbidden, CodePolicyDenied:
		return 403
	case CodeNotFound, CodeSpaceNotFound, CodeRunNotFound, CodeFileNotFound,
		CodeProcessNotFound, CodeImageNotFound, CodeTaskNotFound:
		return 404
	case CodeMethodNotAllowed:
		return 405
	case CodeConflict:
		return 409
	case CodeTooLarge:
		return 413
	case CodeBuildFailed:
		return 422
	case CodeRateLimited, CodeAtCapacity:
		return 429
	case CodePortNotListening, CodeBadGateway:
		return 502
	case CodeUnavailable:
		return 503
	}
	return 500
}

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

// CodeOf returns the code of the Error that err is or wraps, or "".
func CodeOf(err error) Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

// Invalid returns the error for a bad value in a request. field is its place,
// such as operations[2].timeout, and goes in the message and in Details.
func Invalid(field, format string, args ...any) *Error {
	return fieldError(CodeValidation, field, format, args...)
}

func fieldError(code Code, field, format string, args ...any) *Error {
	err := Errorf(code, format, args...)
	if field != "" {
		err.Message = field + ": " + err.Message
		err.Details = map[string]any{"field": field}
	}
	return err
}

// within prefixes an error's field path with parent, so that a path is only
// built once something has failed.
func (e *Error) within(parent string) *Error {
	if e == nil {
		return nil
	}
	field, _ := e.Details["field"].(string)
	message := e.Message
	if field != "" {
		message = message[len(field)+len(": "):]
		if field[0] != '[' {
			parent += "."
		}
	}
	return fieldError(e.Code, parent+field, "%s", message)
}

// orNil keeps a nil *Error from becoming an error that is not nil.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}
