//go:build linux

package subid

import (
	"os/user"
	"testing"
)

func TestOnlyAWholeRangeOfTheUsersOwnIsTaken(t *testing.T) {
	account := &user.User{Username: "ada", Uid: "1500"}
	for text, want := range map[string]int{
		"bob:100000:65536\nada:165536:65536\n":      165536,
		"1500:200000:1000000":                       200000,
		"ada:100000:65536\r\n":                      100000,
		"ada:100000:1000\nada:300000:65536\n":       300000,
		"# ada:1:65536\n\nada\nada:x:y\nada:9999\n": 0,
		"adam:100000:65536\n":                       0,
		"ada:0:1000000\n":                           0,
		"ada:1000:65536\n":                          0,
	} {
		if got, found := findRange(text, account, 1500); got != want || found != (want != 0) {
			t.Errorf("%q: got %d, %v, want %d", text, got, found, want)
		}
	}
}
