package desktop

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/protocol"
)

// A requirement is something that an image must have.
type requirement struct {
	// name is that of Debian's package, where there is one.
	name string
	// files are programs on PATH or absolute paths, of which any one meets the requirement.
	files []string
}

var browserRequirements = []requirement{
	{"chromium", []string{"chromium", "chromium-browser"}},
	{"bash", []string{"bash"}},
	{"util-linux", []string{"flock"}},
}

var desktopRequirements = append([]requirement{
	{"tigervnc-standalone-server", []string{"Xtigervnc"}},
	{"openbox", []string{"openbox"}},
	{"novnc", []string{"/usr/share/novnc/vnc.html"}},
	{"websockify", []string{"websockify"}},
	{"code-server", []string{"code-server"}},
}, browserRequirements...)

// minLimits let the browser show a page while the editor is open.
var minLimits = protocol.Limits{MemoryMB: 768, Processes: 320, DiskMB: 256}

// checkRequirements returns an error that names all that a space lacks for a desktop.
func checkRequirements(ctx context.Context, target host.Space, limits protocol.Limits) error {
	lacking, err := missingRequirements(ctx, probeIn(target), "a desktop", desktopRequirements)
	if err != nil {
		return err
	}
	var problems []string
	details := map[string]any{}
	if len(lacking) > 0 {
		details["missing"] = lacking
		problems = append(problems, "a desktop needs "+strings.Join(lacking, ", ")+
			", which this space's image lacks; "+
			"install them, or use the image agent-spaces/desktop, made by: spaces image build desktop")
	}
	var small []string
	for _, limit := range []struct {
		field, flag string
		has, least  int
	}{
		{"memoryMb", "--memory %dm", limits.MemoryMB, minLimits.MemoryMB},
		{"processes", "--processes %d", limits.Processes, minLimits.Processes},
		{"diskMb", "--disk %dm", limits.DiskMB, minLimits.DiskMB},
	} {
		if limit.has < limit.least {
			small = append(small, fmt.Sprintf("limits.%s of at least %d (%s), not %d",
				limit.field, limit.least, fmt.Sprintf(limit.flag, limit.least), limit.has))
		}
	}
	if len(small) > 0 {
		details["limits"] = minLimits
		problems = append(problems, "a desktop needs "+strings.Join(small, ", and "))
	}
	if len(problems) == 0 {
		return nil
	}
	return &protocol.Error{Code: protocol.CodeNotSupported, Message: strings.Join(problems, "\n"), Details: details}
}

// missingRequirements returns the names of those that a space does not meet.
// Its command says in the audit log what it is for.
func missingRequirements(
	ctx context.Context, run probe, purpose string, needs []requirement,
) (names []string, _ error) {
	var tests []string
	for _, need := range needs {
		for _, file := range need.files {
			if path.IsAbs(file) {
				tests = append(tests, "test -e "+file+" && echo "+file)
			} else {
				tests = append(tests, "command -v "+file)
			}
		}
	}
	output, err := run(ctx, strings.Join(tests, "; ")+"; true # can this space run "+purpose+"?")
	if err != nil {
		return nil, err
	}
	for _, need := range needs {
		if !slices.ContainsFunc(need.files, func(file string) bool {
			return strings.Contains(output, "/"+path.Base(file)+"\n")
		}) {
			names = append(names, need.name)
		}
	}
	return names, nil
}
