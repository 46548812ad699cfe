package sandbox

import (
	"os"
	"path/filepath"

	"github.com/agent-spaces/spaces/protocol"
)

// OpenGuest opens the guest program at path or, if that is empty, the one beside this program.
func OpenGuest(path string) (*os.File, error) {
	if path == "" {
		self, err := os.Executable()
		if err != nil {
			return nil, err
		}
		// macOS gives the link by which the program was started.
		if target, err := filepath.EvalSymlinks(self); err == nil {
			self = target
		}
		path = filepath.Join(filepath.Dir(self), "spaces-guest")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable,
			"cannot read the guest program (%v); keep spaces-guest beside spaces, or give --guest-path", err)
	}
	return file, nil
}
