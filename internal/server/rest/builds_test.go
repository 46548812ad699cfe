package rest_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// form returns a body with parts of the given names and contents in turn.
func form(parts ...string) string {
	var body strings.Builder
	for i := 0; i < len(parts); i += 2 {
		body.WriteString("--b\r\nContent-Disposition: form-data; name=\"" + parts[i] + "\"\r\n\r\n" + parts[i+1] + "\r\n")
	}
	return body.String() + "--b--\r\n"
}

func TestAnImageIsBuiltOverHTTP(t *testing.T) {
	u := start(t, resttest.WithService(func(options *space.Options) { options.Images.MaxSnapshots = 1 }))
	const post = "POST /v1/builds"
	asForm := []string{"Content-Type", "multipart/form-data; boundary=b"}
	context := string(layertest.Tar(t, "Dockerfile=FROM host\nCOPY f /workspace/\nRUN cat /workspace/f", "f=copied"))
	whole := form("options", `{"name":"app"}`, "context", context)
	u.refused(protocol.CodeValidation, "options: is missing", post, form("context", context), asForm...)
	u.refused(protocol.CodeValidation, "context: is missing", post, form("options", `{"name":"app"}`), asForm...)
	u.refused(protocol.CodeValidation, "multipart/form-data", post, context, "Content-Type", "application/x-tar")
	if u.send("POST /v1/spaces", `{"sudo":true}`).status != 201 {
		u.refused(protocol.CodeNotSupported, "a build runs as", post, whole, asForm...)
		return
	}
	u.refused(protocol.CodeValidation, "cut off", post, whole[:len(whole)-1100], asForm...)
	failed := u.refused(protocol.CodeBuildFailed, "line 2", post, `{"name":"app","dockerfile":"FROM host\nRUN echo no; false"}`)
	if details := failed.Error.Details; details["output"] != "no\n" || details["exitCode"] != 1.0 {
		t.Errorf("got %v", details)
	}

	stream := u.expect(201, post, whole, append(asForm, "Accept", "text/event-stream")...).text
	if !strings.Contains(stream, `"line":3,"kind":"stdout","text":"copied"`) || !strings.Contains(stream, "event: image") {
		t.Errorf("got %s", stream)
	}
	// A build of the same name takes no further place, and cached steps take none.
	image := parse[protocol.Image](u, u.expect(201, post, whole, asForm...).Data)
	if listed := parse[[]protocol.Image](u, u.expect(200, "GET /v1/images", "").Data); len(listed) != 2 ||
		listed[0] != image || image.Kind != protocol.KindImage || image.KeyID == "" {
		t.Errorf("got %+v and %+v", image, listed)
	}
	u.refused(protocol.CodeAtCapacity, "--max-snapshots", post, `{"name":"second","dockerfile":"FROM host"}`)

	other := u.withKey(u.server.NewKey(t, "second"))
	other.refused(protocol.CodeImageNotFound, "line 1", post, `{"name":"mine","dockerfile":"FROM app"}`)
	for _, each := range []struct {
		user
		want string
	}{{other, `{"steps":0}`}, {u, `{"steps":2}`}} {
		if got := string(each.expect(200, "DELETE /v1/builds/cache", "").Data); got != each.want {
			t.Errorf("got %s, want %s", got, each.want)
		}
	}
}
