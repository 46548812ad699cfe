package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestDoctorSaysWhetherStartsAreWarmAndWhyNot(t *testing.T) {
	u := newUser(t)
	for flag, want := range map[string]string{
		"--warm-start=true": "yes: ", "--warm-start=false": "no: they are turned off",
	} {
		report := u.run("doctor", flag).line()
		if !regexp.MustCompile(`(?m)^warm starts +` + want).MatchString(report) {
			t.Errorf("%s: got %s", flag, report)
		}
	}
}

func TestAServerStartsPythonWarmAndPreloadsWhatNoProgramHasImported(t *testing.T) {
	u := newUser(t)
	s := u.serve("--preload", "fractions")
	c := s.client()
	u.eventually("a program starts warm", func() bool {
		run, err := c.RunOnce(t.Context(), protocol.OneShot{Message: shell("python3 -c pass")})
		u.must(err)
		return run.Events[0].Warm
	})
	u.eventually("a parent has the module", func() bool {
		return hasDescendant(strconv.Itoa(s.cmd.Process.Pid), `["fractions"]`)
	})
}

// hasDescendant reports whether a process below pid has text in its command line.
func hasDescendant(pid, text string) bool {
	statuses, _ := filepath.Glob("/proc/[0-9]*/status")
	return slices.ContainsFunc(statuses, func(path string) bool {
		if status, _ := os.ReadFile(path); !strings.Contains(string(status), "\nPPid:\t"+pid+"\n") {
			return false
		}
		child := filepath.Dir(path)
		line, _ := os.ReadFile(child + "/cmdline")
		return strings.Contains(string(line), text) || hasDescendant(filepath.Base(child), text)
	})
}
