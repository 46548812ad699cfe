package host_test

import (
	"io"
	"testing"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

func TestFilesAreSearchedAndStreamed(t *testing.T) {
	eachHost(t, func(t *testing.T, spaces host.Host) {
		target := create(t, spaces, `{}`)
		lastEvent(t, target, `printf 'a\nb' > ~/f`, space.Observer{})
		found, err := target.SearchFiles(t.Context(), protocol.Search{Path: "~", Pattern: "^b", Glob: "f"})
		must(t, err)
		if len(found.Matches) != 1 || found.Matches[0] != (protocol.Match{Path: "~/f", Line: 2, Text: "b"}) {
			t.Fatalf("got %+v", found)
		}
		file, err := target.OpenFile(t.Context(), found.Matches[0].Path)
		must(t, err)
		defer file.Close()
		if content, err := io.ReadAll(file); string(content) != "a\nb" || err != nil {
			t.Errorf("got %q, %v", content, err)
		}
		_, err = target.OpenFile(t.Context(), "missing")
		if protocol.ReasonOf(err) != protocol.ReasonNotFound {
			t.Errorf("got %v", err)
		}
	})
}
