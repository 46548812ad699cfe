//go:build linux

package kernel

import (
	"net"
	"os"
	"testing"
)

func TestDialReachesASocketButNotThroughALink(t *testing.T) {
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "socket")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if err := os.Symlink("socket", "link"); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]bool{"socket": true, "link": false} {
		s, err := dial(path)
		if err == nil {
			_ = s.Close()
		}
		if (err == nil) != want {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
