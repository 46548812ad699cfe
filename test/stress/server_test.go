package stress

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
)

// serveNative starts a server on the native backend.
func serveNative(t testing.TB, flags ...string) *clitest.Server {
	t.Helper()
	return clitest.Serve(t, nil,
		append([]string{"--backend=native", "--guest-path", nativetest.GuestPath(t)}, flags...)...)
}
