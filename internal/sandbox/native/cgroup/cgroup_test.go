//go:build linux

package cgroup

import (
	"context"
	"crypto/rand"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/protocol"
)

func TestLimitsAreSetWhileSignalsArrive(t *testing.T) {
	base, err := Base()
	if !base.Has(Memory) {
		t.Skipf("needs a memory cgroup: %v", err)
	}
	group := base.Child("agent-spaces-test-" + rand.Text())
	t.Cleanup(func() {
		if err := Remove(group.Paths()...); err != nil {
			t.Error(err)
		}
	})
	if err := group.Make(); err != nil {
		t.Fatal(err)
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func(thread int) {
		for sent := 0; sent < 200_000 && ctx.Err() == nil; sent++ {
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG) // as the runtime does, to preempt
		}
	}(unix.Gettid())
	for range 500 {
		if err := group.Limit(protocol.DefaultLimits()); err != nil {
			t.Fatal(err)
		}
	}
}
