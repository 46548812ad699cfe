package protocol_test

import (
	"encoding/json"
	"net/http"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
	"github.com/agent-spaces/spaces/protocol"
)

func FuzzAnAcceptedMessageIsSafeAndSurvivesBeingStored(f *testing.F) {
	seeds := []string{
		`{"protocolVersion":"1.0","stopOnError":true,"operations":[{"type":"shell","id":"a","command":"ls","cwd":"/tmp/a/..","env":{"A":"\u00e9"},"stdin":"x","timeout":10}]}`,
		`{"operations":[{"type":"createFile","path":"~/a/../b","content":"YQ==","encoding":"base64","overwrite":true},{"type":"readFile","path":"/workspace/a"}]}`,
		`{"operations":[{"type":"editFile","path":"./a","edits":[{"oldContent":"a","newContent":"","replaceAll":true}]},{"type":"deleteFile","path":"a/../a"}]}`,
		`{"operations":[{"type":"code","code":"1","language":"python","context":"a"},{"type":"message","id":"b","content":"\ud83d\ude00"}]}`,
		`{"id":"a","operations":[],"space":{"limits":{"cpus":0.5,"memoryMb":64},"metadata":{"a":[1e3,null]},"policyOverrides":{"shell":{"allowedCommands":[]}}}}`,
	}
	fuzztest.Run(f, 500, seeds, func(t *testing.T, text []byte) {
		request, err := accept(string(text))
		if err != nil {
			refused := refusal(t, err)
			if refused.Code.HTTPStatus() >= http.StatusInternalServerError ||
				len(refused.Message) > 1024+len(text) || !utf8.ValidString(refused.Message) {
				t.Fatalf("refused with %s %q", refused.Code, refused.Message)
			}
			return
		}
		ids := map[string]bool{}
		for _, operation := range request.Operations {
			if operation.ID != "" && ids[operation.ID] || operation.Timeout < 0 ||
				strings.ContainsRune(operation.Command, 0) {
				t.Fatalf("accepted %+v", operation)
			}
			ids[operation.ID] = true
			for _, given := range []string{operation.Path, operation.Cwd} {
				if clean, err := protocol.CleanPath(given); err != nil || !isCleanAndAbsolute(clean) {
					t.Fatalf("accepted the path %q, which is %q: %v", given, clean, err)
				}
			}
		}
		// So it goes from a client to the server, and a waiting run's remainder to the store and back.
		stored, err := json.Marshal(request)
		if err != nil {
			t.Fatal(err)
		}
		read, err := accept(string(stored))
		if again, _ := json.Marshal(read); err != nil || string(again) != string(stored) {
			t.Fatalf("%s came back as %s: %v", stored, again, err)
		}
	})
}

func isCleanAndAbsolute(name string) bool {
	return path.IsAbs(name) && path.Clean(name) == name && !strings.ContainsRune(name, 0)
}
