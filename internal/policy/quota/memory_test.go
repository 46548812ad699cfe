package quota_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

const mib = 1 << 20

func TestHoldsThatGrowTogetherAllEndAndStayBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total, each = 64 * mib, 40 * mib
		memory := &quota.Memory{Total: total}
		var holds sync.WaitGroup
		for i := range 60 {
			holds.Go(func() {
				hold := memory.Open(strconv.Itoa(i%6), quota.Bodies)
				defer hold.Release()
				for range each / mib {
					hold.Grow(t.Context(), mib)
					if used, _ := memory.Stats(); used > total+2*each+6*total/16 {
						t.Errorf("%d MiB are held", used/mib)
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		holds.Wait()
		if used, waiting := memory.Stats(); used != 0 || waiting != 0 {
			t.Errorf("%d bytes and %d waiters are left", used, waiting)
		}
	})
}

func TestReserveWaitsWhileItsQueueMovesAndThenRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := &quota.Memory{Total: mib}
		var holds sync.WaitGroup
		for range 10 { // the last waits for three timeouts
			holds.Go(func() {
				hold := memory.Open("a", quota.Bodies)
				defer hold.Release()
				if err := hold.Reserve(t.Context(), 10*mib); err != nil {
					t.Error(err)
				}
				time.Sleep(10 * time.Second)
			})
		}
		holds.Wait()

		memory.Open("a", quota.Bodies).Grow(t.Context(), 10*mib)
		late := memory.Open("a", quota.Bodies)
		if err := late.Reserve(t.Context(), mib); protocol.CodeOf(err) != protocol.CodeAtCapacity {
			t.Errorf("behind a reservation that stays, got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		late.Grow(ctx, mib)
		if _, waiting := memory.Stats(); waiting != 0 || late.Size() != 0 {
			t.Errorf("after giving up, it has %d bytes, and %d wait", late.Size(), waiting)
		}
	})
}

func TestLargeHoldsThatStayStopNoOrdinaryOne(t *testing.T) {
	memory := &quota.Memory{Total: 512 * mib}
	for _, key := range []string{"a", "b"} {
		memory.Open(key, quota.Events).Grow(t.Context(), 400*mib)
	}
	for _, key := range []string{"a", "a", "c", "c"} {
		if err := memory.Open(key, quota.Events).TryReserve(10 * mib); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
	if memory.Open("c", quota.Events).TryReserve(20*mib) == nil {
		t.Error("a third large hold got in")
	}
}
