package sandboxtest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// builder has a cache and spaces of its own, apart from the other groups'.
var builder = space.Caller{KeyID: "builder"}

// A built is the outcome of a build.
type built struct {
	err error
	log strings.Builder
	// cached lists the lines that came from the cache.
	cached []int
}

// build gives the Dockerfile the default image as $BASE. It cancels the build when that prints "cancel me".
func (s *suite) build(t *testing.T, as space.Caller, options protocol.BuildOptions, files ...string) *built {
	options.Args = map[string]string{"BASE": s.service.Images().DefaultName(), "GREETING": "hi"}
	if !strings.HasPrefix(options.Dockerfile, "ARG") {
		options.Dockerfile = "ARG BASE\nFROM $BASE\n" + options.Dockerfile
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b, archive := new(built), io.Reader(bytes.NewReader(layertest.Tar(t, files...)))
	_, b.err = s.service.Build(ctx, as, options, archive, func(log protocol.BuildLog) {
		b.log.WriteString(log.Text)
		if log.Kind == protocol.LogCached {
			b.cached = append(b.cached, log.Line)
		}
		if log.Kind == protocol.LogStdout && strings.Contains(log.Text, "cancel me") {
			cancel()
		}
	})
	return b
}

func (b *built) wantCached(t *testing.T, lines ...int) {
	t.Helper()
	if !slices.Equal(b.cached, lines) {
		t.Errorf("got the lines %v from the cache, want %v; error: %v\n%s", b.cached, lines, b.err, &b.log)
	}
}

func (b *built) wantFailure(t *testing.T, code protocol.Code, line int, says string) {
	t.Helper()
	failure, ok := errors.AsType[*protocol.Error](b.err)
	if !ok || failure.Code != code || failure.Details["line"] != line ||
		!strings.Contains(failure.Message, fmt.Sprint("line ", line)) || !strings.Contains(failure.Message, says) {
		t.Errorf("got %#v, want %s at line %d that says %q\n%s", b.err, code, line, says, &b.log)
	}
}

func (s *suite) builds(t *testing.T) {
	if traits := s.backend.Traits(); traits.NoSnapshots || !traits.RootUser {
		wantCode(t, s.build(t, builder, protocol.BuildOptions{Name: "none"}).err, protocol.CodeNotSupported)
		return
	}
	t.Run("AnImageHasWhatItsDockerfileSays", s.buildStages)
	if s.backend.Traits().OwnKernel {
		return // under gVisor each step takes seconds, and the rest does not depend on the runtime
	}
	t.Run("OwnersInTheWorkspaceOutlastAChangeOfUser", s.buildOwners)
	t.Run("FilesAndAccountsAreAsInDocker", s.buildLikeDocker)
	t.Run("StepsAreCachedAndAFailureLeavesNothingElse", s.buildCache)
	t.Run("StepsKeepToThePolicyAndTheLimits", s.buildRules)
}

func (s *suite) buildOwners(t *testing.T) {
	const dockerfile = "COPY f /workspace/roots\nCOPY --chown=1000 f /workspace/own\n"
	for name, last := range map[string]string{"1000": "USER 1000\nRUN echo >> /workspace/own", "agent": "USER agent"} {
		b := s.build(t, caller, protocol.BuildOptions{Name: "owned-" + name, Dockerfile: dockerfile + last}, "f=")
		if b.err != nil {
			t.Fatalf("%v\n%s", b.err, &b.log)
		}
		s.newSpace(t, protocol.SpaceOptions{Image: "owned-" + name}).expect("id -u; stat -c %u own roots", "1000\n1000\n0")
	}
	plain := s.newSpace(t, protocol.SpaceOptions{})
	plain.output("touch own")
	dockerfileOnSnapshot := "ARG BASE\nFROM " + plain.snapshot("of-agent").Image + "\nCOPY f /workspace/roots"
	must(t, s.build(t, caller, protocol.BuildOptions{Name: "owned", Dockerfile: dockerfileOnSnapshot}, "f=").err)
	s.newSpace(t, protocol.SpaceOptions{Image: "owned"}).expect("stat -c %u own roots", "1000\n0")
}

func (s *suite) buildStages(t *testing.T) {
	dockerfile, err := programs.ReadFile("programs/stages.Dockerfile")
	must(t, err)
	b := s.build(t, caller, protocol.BuildOptions{Name: "staged", Dockerfile: string(dockerfile)},
		"src/m.py=code", "src/sub/link -> /etc/hostname", "src/secret.key=no", "a.txt=a", "b.txt=b", "c.txt=c",
		".dockerignore=**/*.key\nc.txt", "bundle.tar="+string(layertest.Tar(t, "./x/y=packed", "x/z => x/y")))
	if b.err != nil || !strings.Contains(b.log.String(), "CMD has no effect") {
		t.Fatalf("%v\n%s", b.err, &b.log)
	}
	made := s.newSpace(t, protocol.SpaceOptions{Image: "staged:latest"})
	const settings, wantSettings = `echo $(id -u):$(id -g) $PWD $A/$B/$HIDDEN/$GOMAXPROCS $(greet you)`,
		"1500:1600 /testbed/new/last 2/1 and two//7 hi you"
	made.expect(settings, wantSettings)
	made.expect("cd /; stat -c '%n %u:%g %a' opt/bin/greet opt/all/data testbed testbed/m.py testbed/new/{er,last} etc/texts/*",
		"opt/bin/greet 0:0 4755\nopt/all/data 12:34 500\ntestbed 1500:1600 755\ntestbed/m.py 1500:1600 755\n"+
			"testbed/new/er 1500:1600 755\ntestbed/new/last 1500:1600 755\netc/texts/a.txt 0:0 600\netc/texts/b.txt 0:0 600")
	made.expect("cd /; echo $(cat testbed/new/er/made etc/{inline,python,renamed} opt/bundle/x/z; ls testbed; "+
		"readlink testbed/sub/link; wc -c < opt/all/large); test ! -e out",
		`1500 B is "1 and two" ranapackedm.py new sub /etc/hostname 3000000`)
	s.newSpace(t, made.snapshot("on-staged")).expect(settings, wantSettings)

	// What is asked for wins, and a build on the image inherits it all.
	s.newSpace(t, protocol.SpaceOptions{Image: "staged", User: "root", Env: map[string]string{"A": "3"}}).
		expect("echo $A $(cat /opt/all/data/link) $(stat -c %u /opt/all/data/link)", "3 kept 12")
	b = s.build(t, caller, protocol.BuildOptions{Name: "child", Dockerfile: "ARG X\nFROM staged\nRUN " + settings})
	if !strings.Contains(b.log.String(), wantSettings) {
		t.Errorf("%v\n%s", b.err, &b.log)
	}
	_, err = s.service.Create(t.Context(), builder, protocol.SpaceOptions{Image: "staged"})
	wantCode(t, err, protocol.CodeImageNotFound)
	wantCode(t, s.build(t, caller, protocol.BuildOptions{Name: "on-staged"}).err, protocol.CodeConflict)

	if s.backend.Traits().DefaultImage != sandbox.HostImage {
		must(t, s.build(t, caller, protocol.BuildOptions{
			Name: "child", Dockerfile: "RUN true\nRUN groupadd -g 1000 app && useradd -m -u 1000 -g app app\nUSER app",
		}).err)
		s.newSpace(t, protocol.SpaceOptions{Image: "child"}).expect("echo $(id -u) $HOME $PWD", "1000 /home/app /workspace")
	}
}

func (s *suite) buildLikeDocker(t *testing.T) {
	var foreign bytes.Buffer
	packed := tar.NewWriter(&foreign)
	must(t, errors.Join(packed.WriteHeader(&tar.Header{Name: "foreign", Uid: 123456, Gid: 20}), packed.Close()))
	build := func(dockerfile string) *built {
		return s.build(t, caller, protocol.BuildOptions{Name: "owned", Dockerfile: dockerfile},
			"f=new", "tree/link=new", "foreign.tar="+foreign.String())
	}
	const owners, want = "cd /workspace; echo $(stat -c %u roots agents; stat -c %u:%g foreign; grep -h . one two link)",
		"0 1000 0:20 old new new"
	must(t, build(`WORKDIR /workspace/gone
RUN cd .. && rmdir gone && echo old > one && ln -s one link && ln -s two named && touch roots
RUN true
WORKDIR ..
COPY --chown=1000 f agents
COPY tree .
COPY f named
ADD foreign.tar .
USER agent`).err)
	made := s.newSpace(t, protocol.SpaceOptions{Image: "owned"})
	made.expect(owners, want)
	saved := made.snapshot("on-owned")
	saved.User = protocol.UserRoot
	s.newSpace(t, saved).expect(owners, want)

	build("RUN echo agent:x:1001:1001::/:/bin/sh >> /etc/passwd").wantFailure(t, protocol.CodeValidation, 3, "-u 1000")
	build("FROM $BASE\nCOPY --from=0 / /").wantFailure(t, protocol.CodeNotSupported, 4, "whole root")
	if s.backend.Traits().DefaultImage == sandbox.HostImage {
		return
	}
	// With USER agent that account stays, as it does in an image that came with node.
	must(t, build("RUN useradd -m -u 1000 -U node\nUSER agent\nRUN test $(whoami) = agent\nUSER node").err)
	for user, want := range map[protocol.User]string{
		"": "node /home/node node:node", "root": "root /root node:node", "agent": "agent /home/agent agent:agent",
	} {
		s.newSpace(t, protocol.SpaceOptions{Image: "owned", User: user}).
			expect("echo $(whoami) ~ $(stat -c %U:%G /home/node)", want)
	}
}

func (s *suite) buildCache(t *testing.T) {
	ctx, images := t.Context(), s.service.Images()
	before, err := s.backend.Images().Snapshots(ctx)
	must(t, err)
	spaces := s.service.Stats().Spaces
	build := func(last string, files ...string) *built {
		return s.build(t, builder, protocol.BuildOptions{
			Name: "app", Dockerfile: "RUN true\nCOPY f /f\nRUN " + last,
		}, files...)
	}
	b := build("echo why >&2; exit 3", "f=1")
	b.wantFailure(t, protocol.CodeBuildFailed, 5, "code 3")
	if failure, _ := errors.AsType[*protocol.Error](b.err); failure == nil || failure.Details["output"] != "why\n" {
		t.Errorf("got %#v", b.err)
	}
	b = build("echo cancel me; sleep 600", "f=1", "unread=1")
	b.wantFailure(t, protocol.CodeBuildFailed, 5, "cancelled")
	b.wantCached(t, 3, 4)
	after, err := s.backend.Images().Snapshots(ctx)
	if listed, _ := images.List(ctx, builder); err != nil || len(after) != len(before)+2 ||
		s.service.Stats().Spaces != spaces || listed[0].KeyID != "" {
		t.Errorf("left the snapshots %v, the images %v and %+v: %v", after, listed, s.service.Stats(), err)
	}

	build("cat /f", "f=1").wantCached(t, 3, 4)
	old, err := s.service.Create(ctx, builder, protocol.SpaceOptions{Image: "app"})
	must(t, err)
	build("cat /f", "f=1").wantCached(t, 3, 4, 5)
	build("cat /f", "f=2").wantCached(t, 3)
	s.build(t, builder, protocol.BuildOptions{Name: "app", Dockerfile: "RUN true", NoCache: true}).wantCached(t)
	s.build(t, builder, protocol.BuildOptions{Name: "app", Dockerfile: "ENV A=1\nRUN true"}).wantCached(t)
	other := space.Caller{KeyID: "another builder"}
	s.build(t, other, protocol.BuildOptions{Name: "app", Dockerfile: "RUN true"}).wantCached(t)

	// A space outlives its image's name and the cache, and after it nothing is left.
	for _, key := range []space.Caller{builder, other} {
		must(t, images.Remove(ctx, key, "app"))
		_, err = images.ClearCache(ctx, key)
		must(t, err)
	}
	_, err = old.Pause(ctx)
	must(t, err)
	if file, err := old.Files().Read(ctx, "/f", ""); file.Content != "1" {
		t.Errorf("got %+v, %v", file, err)
	}
	_, err = s.service.Destroy(ctx, builder, old.ID())
	must(t, err)
	if after, err := s.backend.Images().Snapshots(ctx); !slices.Equal(after, before) {
		t.Errorf("got the snapshots %v, want %v: %v", after, before, err)
	}
}

func (s *suite) buildRules(t *testing.T) {
	options := protocol.BuildOptions{Name: "ruled", Limits: protocol.Limits{DiskMB: 64}}
	options.PolicyOverrides.Shell.BlockedPatterns = []string{"rm"}
	options.PolicyOverrides.Filesystem.BlockedPaths = []string{"*.pem"}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if to := request.URL.Query().Get("to"); to != "" {
			http.Redirect(w, request, to, http.StatusFound)
		} else {
			_, _ = io.WriteString(w, "fetched") // the build checks it
		}
	}))
	defer web.Close()
	site := fmt.Sprint("one.test:", web.Listener.Addr().(*net.TCPAddr).Port)
	options.PolicyOverrides.Network.AllowedDomains = []string{site}
	options.Dockerfile = fmt.Sprintf("ADD --checksum=sha256:%x http://%s/d/file?to=/other /got/\n"+
		`RUN test "$(cat /got/file) $(stat -c %%a /got/file)" = "fetched 600"`, sha256.Sum256([]byte("fetched")), site)
	must(t, s.build(t, builder, options).err)
	for _, each := range []struct {
		instruction string
		code        protocol.Code
		says        string
	}{
		{"RUN cd /tmp && rm -f x", protocol.CodePolicyDenied, "blocked"},
		{"COPY . /app", protocol.CodePolicyDenied, "key.pem"},
		{"RUN getent hosts blocked.test", protocol.CodeBuildFailed, "blocked.test"},
		{"ADD http://" + site + "/f?to=" + web.URL + " /f", protocol.CodePolicyDenied, "127.0.0.1"},
		{"ADD --checksum=sha256:00 http://" + site + "/f /f", protocol.CodeBuildFailed, "has the checksum"},
		{"COPY --chown=absent f /f", protocol.CodeValidation, `no user "absent"`},
	} {
		options.Dockerfile = each.instruction
		s.build(t, builder, options, "key.pem=1", "f=1").wantFailure(t, each.code, 3, each.says)
	}
	if s.backend.Traits().Disk.Enforcement == sandbox.Hard {
		options.Dockerfile = "RUN grep -qa spaces-guest /proc/1/cmdline && head -c 100M /dev/zero > /big"
		s.build(t, builder, options).wantFailure(t, protocol.CodeBuildFailed, 3, "disk full")
	}
}
