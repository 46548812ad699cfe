package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// MaxDownload bounds a file that ADD fetches, which passes through the server's memory.
	MaxDownload     = 32 << 20
	downloadTimeout = 10 * time.Minute
)

func isURL(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git@")
}

// checkURL refuses what Docker would take for a git repository.
func checkURL(source string) error {
	address, _, _ := strings.Cut(source, "#")
	if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") ||
		strings.HasSuffix(address, ".git") {
		return unsupported("ADD of a git repository", "use RUN git clone, and let the policy allow its host")
	}
	return nil
}

// download calls use with a URL's path and content. checksum, unless empty, is sha256:HEX.
func download(
	ctx context.Context, network http.RoundTripper, source, checksum string,
	use func(name string, content []byte) error,
) error {
	memory := quota.ReservationFrom(ctx)
	defer memory.Shrink(memory.Size())
	if err := memory.Reserve(ctx, 2*MaxDownload); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source, nil)
	if err != nil {
		return invalid("%.200q is not a URL", source)
	}
	content, err := fetch(request, network)
	if failure, ok := err.(*url.Error); ok { //nolint:errorlint // only the client's own wrapper repeats the URL
		err = failure.Err
	}
	switch sum := fmt.Sprintf("sha256:%x", sha256.Sum256(content)); {
	case protocol.CodeOf(err) == protocol.CodeTooLarge:
		return protocol.Errorf(protocol.CodeTooLarge, "ADD fetches at most %d MiB; use RUN curl", MaxDownload>>20)
	case protocol.CodeOf(err) != "":
		return err
	case err != nil:
		return protocol.Errorf(protocol.CodeBuildFailed, "cannot fetch %.200s: %v", request.URL.Redacted(), err)
	case checksum != "" && !strings.EqualFold(checksum, sum):
		return protocol.Errorf(protocol.CodeBuildFailed,
			"the file has the checksum %s; check the URL and --checksum", sum)
	}
	return use(request.URL.Path, content)
}

func fetch(request *http.Request, network http.RoundTripper) ([]byte, error) {
	response, err := (&http.Client{Transport: network}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its server answered with status %d", response.StatusCode)
	}
	return io.ReadAll(response.Body)
}
