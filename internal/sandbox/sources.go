package sandbox

import (
	"errors"
	"os"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/datadir/hostpath"
)

// CheckSource refuses a mount's source that a space must not have. all are
// that space's mounts. It is no error if this machine lacks the source.
func CheckSource(path string, all []Mount, data datadir.Dir) error {
	source, private := hostpath.Resolve(path), hostpath.Resolve(string(data))
	if info, err := os.Stat(source); err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("only a directory or a regular file can be mounted")
	}
	if hostpath.Contains(source, private) ||
		hostpath.Contains(source, string(data)) || hostpath.Contains(private, source) {
		// Hiding it would not do: the workload could move its parent away.
		return errors.New(
			"it overlaps the data directory, which no space may see; " +
				"mount a narrower directory, or give another --data-dir")
	}
	for _, other := range all {
		if !other.ReadOnly && hostpath.LeadsThrough(path, other.Source) && !hostpath.Contains(other.Source, source) {
			return errors.New(
				"it is reached by a link in the writable mount " + other.Source + ", which the workload may have made")
		}
	}
	return nil
}
