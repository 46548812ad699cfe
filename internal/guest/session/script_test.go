//go:build linux

package session

import (
	"errors"
	"io/fs"
	"os"
	"testing"
)

func TestALinkInAScriptsPlaceIsNotFollowed(t *testing.T) {
	elsewhere := t.TempDir() + "/file"
	var s script
	_, err := s.create(func(path string) string {
		if err := os.Symlink(elsewhere, path); err != nil {
			t.Fatal(err)
		}
		return "text"
	})
	if _, statErr := os.Stat(elsewhere); err == nil || !errors.Is(statErr, fs.ErrNotExist) {
		t.Errorf("got %v, and for the link's target %v", err, statErr)
	}
	if err := s.remove(); err != nil {
		t.Error(err)
	}
}
