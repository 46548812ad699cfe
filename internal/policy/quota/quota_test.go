package quota

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// grab takes until it is refused, and returns how much it got.
func grab(take func(string, bool) error, keyID string, admin bool) (count int) {
	for count < 5000 && take(keyID, admin) == nil {
		count++
	}
	return count
}

func TestEachKeyLeavesPlacesForTheNext(t *testing.T) {
	for total, want := range map[int][]int{
		1000: {900, 90, 9, 1, 0}, 8: {7, 1, 0}, 2: {1, 1, 0}, 1: {1, 0}, 0: {5000, 5000},
	} {
		places := Slots{Total: total, Share: Limit{Value: 90}}
		var got []int
		for i := range want {
			got = append(got, grab(places.Acquire, string(rune('a'+i)), false))
		}
		if !slices.Equal(got, want) {
			t.Errorf("of %d places the keys got %v, want %v", total, got, want)
		}
	}
}

func TestOnlyTheTotalBindsAnAdminOrAKeyWhoseShareIsWaived(t *testing.T) {
	alone := false
	places := Slots{Total: 10, Share: Limit{Value: 50, Waived: func() bool { return alone }}}
	places.ForceAcquire("a")
	got := []int{grab(places.Acquire, "a", false), grab(places.Acquire, "admin", true)}
	places.Release("admin")
	got, alone = append(got, grab(places.Acquire, "a", false)), true
	got = append(got, grab(places.Acquire, "a", false))
	if want := []int{4, 5, 0, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachKeyHasABurstAndThenItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := RateLimiter{PerSecond: Limit{Value: 3}}
		got := []int{grab(rate.Take, "a", false), grab(rate.Take, "b", false), grab(rate.Take, "admin", true)}
		time.Sleep(time.Second)
		rate.Refund("b")
		got = append(got, grab(rate.Take, "a", false), grab(rate.Take, "b", false))
		if want := []int{30, 30, 5000, 3, 4}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
