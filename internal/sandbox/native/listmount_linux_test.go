package native_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
)

func TestMountsCanBeListedButNotByAWarmParent(t *testing.T) {
	t.Parallel()
	const missing = "ENOSYS\nENOSYS"
	want := "ok\nok"
	if _, _, errno := unix.Syscall6(unix.SYS_LISTMOUNT, 0, 0, 0, 0, 0, 0); errno == unix.ENOSYS { // before Linux 6.8
		want = missing
	}
	box := startFrom(t, nativetest.Backend(t), "mounts", sandbox.Spec{Image: sandbox.HostImage, Tenant: "own"})
	code := program(t, "describe_mounts.py")
	if got := output(t, box, "cat <<'END' | python3 -\n"+code+"END"); got != want {
		t.Errorf("a program got %q, want %q", got, want)
	}
	if got := runWarm(t, box, python(code)); got.stdout != missing+"\n" { // it inherits its parent's filter
		t.Errorf("a warm program got %+v", got)
	}
}
