// Package nativetest gives tests a real native backend.
package nativetest

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native"
	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/internal/wire"
)

// PrebuiltGuest names the variable that points tests at a guest built
// beforehand, for a machine that cannot build one.
const PrebuiltGuest = "SPACES_TEST_GUEST"

// GuestPath returns a guest program built from this checkout.
func GuestPath(t testing.TB) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, for the native backend")
	}
	if prebuilt := os.Getenv(PrebuiltGuest); prebuilt != "" {
		return prebuilt
	}
	return buildtest.Guest(t)
}

// ToolchainDir returns a temporary directory that a space sees at its own path,
// as it does a real toolchain. One under /tmp would move, and the checkout may be there.
func ToolchainDir(t testing.TB) string {
	t.Helper()
	GuestPath(t) // built now, since the caller is about to change PATH or HOME
	cache, err := os.UserCacheDir()
	if err != nil || movesInASpace(cache) || os.MkdirAll(cache, 0o700) != nil {
		t.Skip("needs a writable ~/.cache outside /tmp, /var/tmp, /workspace and /home/agent")
	}
	dir, err := os.MkdirTemp(cache, "spaces-test-")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// movesInASpace tells whether a space has a directory of its own where dir is.
func movesInASpace(dir string) bool {
	return slices.ContainsFunc([]string{wire.Workspace, wire.Home, wire.Tmp, wire.VarTmp}, func(own string) bool {
		return strings.HasPrefix(dir+"/", own+"/")
	})
}

// Open returns a backend on the given directory, which closes when the test ends.
func Open(t testing.TB, dir datadir.Dir, owner *datadir.Owner) sandbox.Backend {
	t.Helper()
	backend, err := native.Open(context.Background(), native.Options{Dir: dir, Owner: owner, GuestPath: GuestPath(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := backend.Close(); err != nil {
			t.Error(err)
		}
	})
	return backend
}

// Backend returns a backend on a data directory of its own.
func Backend(t testing.TB) sandbox.Backend {
	t.Helper()
	dir, err := datadir.Open(machinetest.TempDir(t))
	if err != nil {
		t.Fatal(err)
	}
	owner, err := dir.NewOwner()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := owner.Release(); err != nil {
			t.Error(err)
		}
	})
	return Open(t, dir, owner)
}
