package main

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/testkit/buildtest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

func TestReportComparesMediansWithTheFirstContender(t *testing.T) {
	samples := make([][]time.Duration, 3)
	for ms := 200 * time.Millisecond; ms > 0; ms -= time.Millisecond {
		for i := range samples {
			samples[i] = append(samples[i], time.Duration(i+1)*ms)
		}
	}
	var out strings.Builder
	err := report(&out, []contender{{name: "bare"}, {name: "near", goal: 2}, {name: "far", goal: 2}}, samples)
	if err != nil {
		t.Fatal(err)
	}
	const want = "samples median p99 ratio to bare goal " +
		"bare 200 100.0 ms 198.0 ms 1.000x - " +
		"near 200 200.0 ms 396.0 ms 2.000x at most 2x: met " +
		"far 200 300.0 ms 594.0 ms 3.000x at most 2x: MISSED"
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestBenchmarksRunAndRefuseWrongResults(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux, for the native backend")
	}
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3 on PATH")
	}
	spaces := buildtest.Spaces(t)
	buildtest.Guest(t)
	for _, c := range []struct{ name, pattern, data, wantOutput, wantError, needs, module, program string }{
		{name: "over HTTP", pattern: "oneshot", wantOutput: "POST /v1/runs"},
		{
			name: "beside bubblewrap", pattern: "^(churn|exec)$",
			wantOutput: `at most 1\.3x.*spaces exec.*at most 4x`, program: "bwrap",
		},
		{name: "a first cell", pattern: "pandas", wantOutput: `at most 0\.1x.*create and first cell`, module: "pandas"},
		{name: "a session", pattern: "^session", wantOutput: "in a session.*at most 1x"},
		{name: "many spaces", pattern: "density", wantOutput: `under 2\.5 MiB`},
		{name: "a large file", pattern: "transfer", wantOutput: "under 64 MiB"},
		{
			name: "many small files", pattern: "^tree",
			wantOutput: "PUT of a directory.*GET of a directory.*--copy.*--out .*at most 2x",
		},
		{name: "a long history", pattern: "history", wantOutput: "after 200 runs"},
		{name: "a policy decision", pattern: "policy", wantOutput: "under 5%"},
		{
			name: "sound problems", pattern: "humaneval", data: "testdata/sound.jsonl",
			wantOutput: "all 2 reference solutions passed",
		},
		{name: "a warm cell", pattern: "kernel", wantOutput: "at most 1.5x", module: "jupyter_client"},
		{name: "a forked context", pattern: "context-fork", wantOutput: "a fork.*at most 0.1x", module: "pandas"},
		{name: "secrets", pattern: "secrets", wantOutput: "under 1ms more.*text/plain.*beside a space with one"},
		{name: "a download", pattern: "egress", wantOutput: "in a space, proxy"},
		{
			name: "a call of a capability", pattern: "capability",
			wantOutput: "under 1 ms more", needs: "SPACES_TEST_TOOLS",
		},
		{name: "an image", pattern: "^image", wantOutput: "at most 1.3x", needs: "SPACES_TEST_ROOTFS"},
		{name: "sudo", pattern: "^sudo", wantOutput: "debian.*no pool.*at most 1.5x", needs: "SPACES_TEST_ROOTFS"},
		{name: "a snapshot", pattern: "^snapshot", wantOutput: "200 MB snapshot"},
		{name: "a later fork", pattern: "^fork", wantOutput: `fork as agent.*at most 0\.25x`},
		{
			name: "beside Docker", pattern: "^(live|solve|docker-command|docker-lifecycle)$",
			needs: "SPACES_TEST_DOCKER_HOST",
			wantOutput: `== live\n.*at most 0\.05x.*== solve\n.*at most 0\.25x.*== ` +
				`docker-command\n.*at most 0\.1x.*== docker-lifecycle\n.*at most 0\.2x`,
		},
		{
			name: "a build", pattern: "^build", needs: "SPACES_TEST_DOCKER_HOST",
			wantOutput: "no-cache.*at most 1x.*cached.*at most 1x",
		},
		{name: "a desktop", pattern: "desktop", wantOutput: "MiB", program: "code-server"},
		{name: "no data", pattern: "humaneval", wantOutput: "skipped: needs HUMANEVAL="},
		{
			name: "a reference that fails", pattern: "humaneval",
			data: "testdata/wrong-solution.jsonl", wantError: "AssertionError",
		},
		{
			name: "a broken body that passes", pattern: "humaneval",
			data: "testdata/lax-check.jsonl", wantError: "with broken bodies: lax",
		},
		{name: "no such benchmark", pattern: "typo", wantError: "matches none of [oneshot"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.needs != "" && os.Getenv(c.needs) == "" {
				t.Skip("needs " + c.needs + ", which make test-all provides")
			}
			if c.module != "" && exec.Command("/usr/bin/python3", "-c", "import ipykernel, "+c.module).Run() != nil {
				t.Skip("needs ipykernel and " + c.module + " for /usr/bin/python3")
			}
			if c.pattern == "desktop" {
				machinetest.Long(t)
			}
			if c.pattern == "pandas" {
				t.Setenv("PATH", "/usr/bin:"+os.Getenv("PATH"))
			}
			if _, err := exec.LookPath(c.program); c.program != "" && err != nil {
				t.Skip("needs " + c.program + " on PATH")
			}
			var out strings.Builder
			err := run(t.Context(), options{spaces: spaces, humanEval: c.data, pattern: c.pattern, quick: true}, &out)
			if (err == nil) != (c.wantError == "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
				t.Errorf("error %v, want %q", err, c.wantError)
			}
			if !regexp.MustCompile("(?s)" + c.wantOutput).MatchString(out.String()) {
				t.Errorf("output lacks %q:\n%s", c.wantOutput, &out)
			}
		})
	}
}
