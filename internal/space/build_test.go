package space_test

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/space/catalog"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

// build returns how many steps came from the cache.
func (f *fixture) build(dockerfile string) (cached int, err error) {
	if !f.backend.Traits().RootUser {
		f.t.Skip("needs root, or a range in /etc/subuid")
	}
	_, err = f.Build(f.t.Context(), alice, protocol.BuildOptions{Name: "app", Dockerfile: dockerfile}, nil,
		func(log protocol.BuildLog) {
			if log.Kind == protocol.LogCached {
				cached++
			}
		})
	return cached, err
}

func TestABuildPullsItsBaseAndInheritsItsSettings(t *testing.T) {
	r := newRegistry(t, v1.Config{Env: []string{"DIR=sub"}, User: "12:34", WorkingDir: "/testbed"}, "team/base", "other")
	close(r.gate)
	f := start(t, space.Options{Images: catalog.Settings{AllowImages: []string{r.host + "/team/*"}}})
	base := r.host + "/team/base"
	dockerfile := fmt.Sprintf("FROM %s\nWORKDIR $DIR\nCOPY --from=%[1]s /workspace/pulled .", base)
	must(t, errOf(f.build(dockerfile)))
	made, err := f.Create(t.Context(), alice, protocol.SpaceOptions{Image: "app"})
	must(t, err)
	file, err := made.Files().Read(t.Context(), "pulled", "")
	if info := made.Info(); info.User != "12:34" || info.Workdir != "/testbed/sub" || file.Content != "yes" {
		t.Errorf("got %+v with %+v, %v", info, file, err)
	}
	refused(t, errOf(f.build("FROM "+r.host+"/other")), protocol.CodeImageNotFound, "line 1")

	// The image keeps its base from removal, and cached steps do not.
	must(t, errOf(f.Destroy(t.Context(), alice, made.ID())))
	refused(t, f.Images().Remove(t.Context(), admin, base), protocol.CodeConflict, `"app"`)
	must(t, errOf(f.build(dockerfile)))
	must(t, f.Images().Remove(t.Context(), alice, "app"))
	must(t, f.Images().Remove(t.Context(), admin, base))
}

func TestTheCacheKeepsTheStepsThatWereLastUsed(t *testing.T) {
	machinetest.Long(t)
	r := newRegistry(t, v1.Config{}, "base")
	close(r.gate)
	f := start(t, space.Options{Images: catalog.Settings{AllowImages: []string{r.host + "/*"}}})
	const steps = catalog.MaxCachedSteps/2 - 1
	for _, each := range []struct {
		name       string
		wantCached int
	}{{"used", 0}, {"unused", 0}, {"used", steps}, {"new", 0}, {"used", steps}} {
		cached, err := f.build("FROM " + r.host + "/base\n" + strings.Repeat("COPY <<E /f\n"+each.name+"\nE\n", steps))
		if cached != each.wantCached || err != nil {
			t.Fatalf("%s: %d steps were cached, want %d: %v", each.name, cached, each.wantCached, err)
		}
		f.restart()
	}
	records, err := f.options.Store.AllSnapshots(t.Context())
	must(t, err)
	held, err := f.backend.Images().Snapshots(t.Context())
	if len(held) != catalog.MaxCachedSteps || len(records) != len(held)+1 {
		t.Errorf("got %d snapshots with %d records: %v", len(held), len(records), err)
	}
	refused(t, errOf(f.build("FROM host\n"+strings.Repeat("RUN true\n", 200))), protocol.CodeTooLarge, "at most 128")
}
