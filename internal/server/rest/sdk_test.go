package rest_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
)

var update = flag.Bool("update", false, "rewrite sdk/openapi.json")

func TestTheSDKsCopyIsCurrent(t *testing.T) {
	const path = "../../../sdk/openapi.json"
	u := start(t, resttest.WithAPI(func(options *rest.Options) { options.Version = "v1" }))
	var want bytes.Buffer
	if err := json.Indent(&want, []byte(u.expect(200, "GET /v1/openapi.json", "").text+"\n"), "", "  "); err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := os.WriteFile(path, want.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Error("sdk/openapi.json is stale; run: make generate")
	}
}
