//go:build linux

package proc

import (
	"os"
	"slices"
	"strconv"
	"testing"
)

func TestNoEntryOfProcLeadsASignalToTheGuest(t *testing.T) {
	other := os.Getpid() + 1
	got := workloadPids([]string{"0", "self", strconv.Itoa(os.Getpid()), strconv.Itoa(other)})
	if !slices.Equal(got, []int{other}) {
		t.Errorf("got %v, want only %d", got, other)
	}
}
