package native_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func TestManySpacesOfOneKeyTakeNothingFromTheHostOrAnotherKey(t *testing.T) {
	backend := nativetest.Backend(t)
	if backend.Traits().Disk.Enforcement != sandbox.Hard {
		t.Skip("needs root, with loop devices")
	}
	startAs := func(id, tenant string) sandbox.Sandbox {
		box, err := backend.Start(t.Context(), id, sandbox.Spec{
			Image: sandbox.HostImage, Limits: protocol.DefaultLimits(), Tenant: tenant,
		})
		must(t, err)
		t.Cleanup(func() { must(t, box.Stop(context.Background())) })
		_, err = box.Guest().Write(t.Context(), "/workspace/take.py",
			strings.NewReader(sandboxtest.TakeTables), guestclient.WriteOptions{})
		must(t, err)
		return box
	}
	var greedy []sandbox.Sandbox
	for i := range 5 {
		greedy = append(greedy, startAs(fmt.Sprint("greedy", i), "greedy"))
	}
	var last string
	for _, box := range greedy {
		last = output(t, box, `grep -qa spaces-guest /proc/1/cmdline || exit
			for table in instance timer message_queue; do python3 take.py $table >$table & until [ -s $table ]; do sleep .01; done; done
			cat instance message_queue; echo $(($(cat timer) / 100))`)
	}
	if last != "0\n0\n0" {
		t.Errorf("the fifth space got %q, so the key has not used up its allowance", last)
	}
	expect(t, startAs("other", "other"), "python3 take.py probe", "")
	expect(t, startAs("late", "greedy"), "python3 take.py probe", "")
	sandboxtest.WantTablesOnHost(t)
}

func TestAllSpacesTogetherLeaveTheHostMemoryAndProcesses(t *testing.T) {
	backend := nativetest.Backend(t)
	if backend.Traits().WeakLimits() {
		t.Skip("needs cgroups")
	}
	// The space sees its own group as the top, so the host must look for it.
	id := fmt.Sprint("total-", os.Getpid())
	startFrom(t, backend, id, sandbox.Spec{Image: sandbox.HostImage})
	limits := map[string]int64{}
	must(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, entry os.DirEntry, _ error) error {
		for _, file := range []string{"memory.max", "memory.limit_in_bytes", "pids.max"} {
			if entry == nil || entry.Name() != id {
				break
			}
			if text, err := os.ReadFile(filepath.Join(filepath.Dir(path), file)); err == nil {
				limits[strings.Split(file, ".")[0]], _ = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			}
		}
		return nil
	}))
	var memory int64
	meminfo, err := os.ReadFile("/proc/meminfo")
	must(t, err)
	_, err = fmt.Sscanf(string(meminfo), "MemTotal: %d", &memory)
	must(t, err)
	for resource, machine := range map[string]int64{"memory": memory << 10, "pids": wire.Sysctl("kernel/pid_max")} {
		if limit := limits[resource]; limit <= 0 || limit > machine*91/100 {
			t.Errorf("all spaces may have %d of the machine's %d %s", limit, machine, resource)
		}
	}
}
