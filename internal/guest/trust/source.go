//go:build linux

package trust

import (
	"bytes"
	"encoding/pem"
	"os"
	"path"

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
func (all sources) read() (contents [][]byte) {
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
func readFile(name string, limit int64) []byte {
	var content bytes.Buffer
	_ = files.Read(name, func(info wire.FileInfo) error { // what cannot be read holds no roots
		if info.Size > limit {
			return unix.EFBIG
		}
		return nil
	}, &content)
	return content.Bytes()
}

// certificates returns those in PEM files, as DER.
func (all sources) certificates() [][]byte {
	return decodePEM(bytes.Join(all.read(), []byte("\n")))
}

// decodePEM leaves out all else, such as a private key in the same file.
func decodePEM(text []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

func encodePEM(certificates [][]byte) []byte {
	var text bytes.Buffer
	for _, certificate := range distinct(certificates) {
		_ = pem.Encode(&text, &pem.Block{Type: "CERTIFICATE", Bytes: certificate}) // a buffer takes all
	}
	return text.Bytes()
}

// distinct keeps their order. Each certificate costs every client time as it starts.
func distinct(certificates [][]byte) (kept [][]byte) {
	seen := map[string]bool{}
	for _, certificate := range certificates {
		if !seen[string(certificate)] {
			seen[string(certificate)], kept = true, append(kept, certificate)
		}
	}
	return kept
}
