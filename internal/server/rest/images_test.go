package rest_test

import (
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestSnapshotForkPauseAndImagesOverHTTP(t *testing.T) {
	u := start(t)
	source := u.newSpace()
	u.expect(200, "PUT "+source+"/files/a", `{"content":"kept"}`)
	for _, body := range []string{`{}`, `{"name":""}`, `{"name":"../x"}`, `{"name":"a b"}`, `{"name":"a@b"}`} {
		u.refused(protocol.CodeValidation, "name", "POST "+source+"/snapshots", body)
	}
	u.expect(201, "POST "+source+"/snapshots", `{"name":"a/b:1"}`)
	u.expect(201, "POST "+source+"/snapshots", `{"name":"a/b:2"}`)
	paused := parse[protocol.Space](u, u.expect(200, "POST "+source+"/pause", "").Data)
	if paused.Status != protocol.SpacePaused {
		t.Errorf("got %+v", paused)
	}
	for _, made := range []answer{
		u.expect(201, "POST "+source+"/fork", ""), u.expect(201, "POST /v1/spaces", `{"image":"a/b:1"}`),
	} {
		path := "/v1/spaces/" + parse[protocol.Space](u, made.Data).ID
		if file := parse[protocol.File](u, u.expect(200, "GET "+path+"/files/a", "").Data); file.Content != "kept" {
			t.Errorf("got %+v", file)
		}
	}
	if page := parse[[]protocol.Image](u, u.expect(200, "GET /v1/images?limit=1&offset=1", "").Data); len(page) != 1 ||
		page[0].Name != "a/b:1" {
		t.Errorf("got %+v", page)
	}
	u.refused(protocol.CodeConflict, "in use", "DELETE /v1/images/a/b:1", "")
	u.expect(200, "DELETE /v1/images/a%2Fb%3A2", "")
	u.refused(protocol.CodeImageNotFound, "a/b:2", "DELETE /v1/images/a/b:2", "")
	u.refused(protocol.CodeMethodNotAllowed, "use GET", "DELETE /v1/images", "")
}

func TestACallerCannotNameAHostPathOrCoverTheSystem(t *testing.T) {
	u := start(t)
	for body, says := range map[string]string{
		`{"user":"no body"}`:                              "user: must be",
		`{"volumes":["data"]}`:                            `volumes[0].name: the configuration has no volume "data"`,
		`{"volumes":["/srv"]}`:                            "not a path",
		`{"volumes":[""]}`:                                "volumes[0].name: is required",
		`{"volumes":[{"name":"a","source":"/srv"}]}`:      "source",
		`{"volumes":[{"name":"a","path":"/"}]}`:           "would cover",
		`{"volumes":[{"name":"a","path":"//proc/1"}]}`:    "would cover",
		`{"volumes":[{"name":"a","path":"../etc"}]}`:      "must not hold ..",
		`{"volumes":["a",{"name":"b","path":"/mnt/a/"}]}`: "volumes[1].path",
	} {
		u.refused(protocol.CodeValidation, says, "POST /v1/spaces", body)
	}
}
