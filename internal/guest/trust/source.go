//go:build linux

package trust

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/wire"
)

// These bound what is read for one store. A distribution's roots come to less than a fifth of either.
const (
	maxSourceBytes = 4 << 20
	maxDirEntries  = 4096
)

// A source is one version of a file or directory of the workload's.
type source struct {
	path          string
	size, changed int64
	private       bool
}

type sources []source

// firstSource returns the first of paths that exists and is not empty, or nothing.
func firstSource(paths ...string) sources {
	for _, name := range paths {
		var stat unix.Stat_t
		if name == "" || unix.Stat(name, &stat) != nil {
			continue
		}
		if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFDIR || kind == unix.S_IFREG && stat.Size > 0 {
			return sources{{name, stat.Size, stat.Ctim.Nano(), stat.Mode&unix.S_IROTH == 0}}
		}
	}
	return nil
}

// read returns the content of each file, and of those directly in each directory.
func (all sources) read() (contents []string) {
	left := int64(maxSourceBytes)
	for _, each := range all {
		names := []string{each.path}
		if dir, err := os.OpenFile(each.path, unix.O_DIRECTORY, 0); err == nil {
			entries, _ := dir.Readdirnames(maxDirEntries)
			_ = dir.Close()
			for _, entry := range entries {
				names = append(names, path.Join(each.path, entry))
			}
		}
		for _, name := range names {
			content := readFile(name, left)
			contents, left = append(contents, content), left-int64(len(content))
		}
	}
	return contents
}

// readFile reads as a file call does, so it never waits on a FIFO, and no link leads it to the guest's own files.
func readFile(name string, limit int64) string {
	var content strings.Builder
	_ = files.Read(name, func(info wire.FileInfo) error { // what cannot be read holds no roots
		if info.Size > limit {
			return unix.EFBIG
		}
		content.Grow(int(info.Size))
		return nil
	}, &content)
	return content.String()
}

// certificates returns the distinct ones, as PEM, that are in the sources or in more. Each costs every client
// time as it starts.
func (all sources) certificates(more ...string) (kept []string) {
	seen := map[string]bool{}
	for _, text := range append(all.read(), more...) {
		for _, certificate := range wire.PEMCertificates(text) {
			if !seen[certificate] {
				seen[certificate] = true
				kept = append(kept, certificate)
			}
		}
	}
	return kept
}
