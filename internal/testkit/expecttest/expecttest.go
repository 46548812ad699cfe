// Package expecttest holds the two checks that most tests need.
package expecttest

import (
	"errors"
	"testing"
	"time"
)

// Must ends the test unless every error is nil.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition on this machine that costs little to ask.
var Eventually = Polling(5*time.Millisecond, time.Minute)

// Polling returns a function that asks at that interval until a condition holds,
// and ends the test once the timeout has passed.
func Polling(interval, timeout time.Duration) func(t testing.TB, what string, holds func() bool) {
	return func(t testing.TB, what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(timeout); !holds(); time.Sleep(interval) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting until %s", what)
			}
		}
	}
}
