package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"
)

const (
	defaultRetryFor = 2 * time.Minute
	initialBackoff  = 200 * time.Millisecond
	maxBackoff      = 5 * time.Second
	// maxFailures bounds the tries at a server that is down, so that a wrong address is soon reported.
	maxFailures = 5
)

// A retryableError is a failure that may not recur if the request is sent again.
type retryableError struct {
	error
	// throttled says that the server asked for a wait of after.
	throttled bool
	after     time.Duration
	// noEffect says that the request certainly had no effect.
	noEffect bool
}

func (e retryableError) Unwrap() error { return e.error }

// connectionError marks a failure of the connection as retryable. A timeout is the caller's bound on the
// call, and so is final.
func connectionError(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if untrusted || errors.Is(err, http.ErrSchemeMismatch) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	step, ok := errors.AsType[*net.OpError](err)
	return retryableError{error: err, noEffect: ok && step.Op == "dial"}
}

// statusError marks an error response as retryable if its status is 429, 502, 503 or 504.
func statusError(response *http.Response, err error) error {
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // without it, the back-off decides
		return retryableError{error: err, throttled: true, after: time.Duration(seconds) * time.Second, noEffect: true}
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return retryableError{error: err, noEffect: response.StatusCode == http.StatusServiceUnavailable}
	}
	return err
}

// withRetries calls try until it returns no retryableError. Each try of a POST
// bears the same idempotency key, so the server carries out only one. A
// caller's reader can be read only once, so a request with a body gets one try.
func withRetries[T any](ctx context.Context, c *Client, r request, try func(request) (T, error)) (T, error) {
	if r.method == http.MethodPost && c.retryFor > 0 {
		r.idempotencyKey = rand.Text()
	}
	var waited time.Duration
	for failures, backoff := 0, initialBackoff; ; backoff = min(2*backoff, maxBackoff) {
		result, err := try(r)
		failure, ok := errors.AsType[retryableError](err)
		if !ok {
			return result, err
		}
		if r.body != nil || r.once && !failure.noEffect {
			return result, failure.error
		}
		if !failure.throttled {
			failures++
		}
		wait := max(failure.after, backoff)
		wait += mathrand.N(wait / 4)
		waited += wait
		if failures == maxFailures || waited > c.retryFor || errors.Is(failure.error, context.Canceled) {
			return result, failure.error
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return result, errors.Join(ctx.Err(), failure.error)
		}
	}
}
