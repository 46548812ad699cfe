package sandboxtest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// ImportRootfs returns the name of an image made of the root filesystem archive
// that a variable names. A backend that has it already is spared the import.
func ImportRootfs(t testing.TB, backend sandbox.Backend, variable string) string {
	t.Helper()
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("needs a root filesystem archive in %s, which make test-all provides", variable)
	}
	archive, err := os.Open(path)
	must(t, err)
	defer archive.Close()
	info, err := archive.Stat()
	must(t, err)
	name := fmt.Sprintf("spaces-test:%.6x", sha256.Sum256(fmt.Append(nil, info.Size(), info.ModTime().UnixNano())))
	var catalog sandbox.Catalog = backend.Images()
	if !isCluster(backend) {
		catalog = backend.Images().Provided("") // an ordinary key cannot use what another data directory imported
	}
	if _, err := catalog.Resolve(context.Background(), name); err != nil {
		_, err = backend.Images().Import(context.Background(), archive, name, func(string, int64, int64) {})
		must(t, err)
	}
	return name
}
