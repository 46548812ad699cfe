//go:build linux

package hostimage

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const shimTimeout = 10 * time.Second

// findIn returns the program that a directory of the user's PATH offers, or "".
// A version manager's shim would need the user's home, so the program behind it is returned instead.
func (t toolchain) findIn(ctx context.Context, dir string) string {
	program := filepath.Join(dir, t.program)
	if !executable(program) {
		return ""
	}
	if !isShim(program) {
		return program
	}
	if t.locate == nil {
		return t.scriptAt(program)
	}
	if chosen := pyenvChoice(dir, t.program); chosen != "" {
		return chosen
	}
	ctx, cancel := context.WithTimeout(ctx, shimTimeout)
	defer cancel()
	shim := exec.CommandContext(ctx, program, t.locate...)
	// A shim reads its settings from the working directory, and those of
	// someone's repository must not run anything on the host.
	shim.Dir = "/"
	shim.WaitDelay = 250 * time.Millisecond // a child of the shim's may keep its output open
	output, err := shim.Output()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil // the shim itself succeeded
	}
	located := strings.TrimSpace(string(output))
	if err == nil && filepath.IsAbs(located) && executable(located) {
		return located
	}
	return ""
}

// scriptAt tells an installation's own launcher from a shim, without running it.
func (t toolchain) scriptAt(program string) string {
	resolved, _ := filepath.EvalSymlinks(program)
	if len(matches(filepath.Dir(filepath.Dir(resolved)), t.markers)) == 0 {
		return ""
	}
	return program
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// isShim recognises scripts, and links to a manager's own program.
func isShim(program string) bool {
	resolved, err := filepath.EvalSymlinks(program)
	if err != nil {
		return false
	}
	if filepath.Base(filepath.Dir(program)) == "shims" || strings.HasSuffix(resolved, "-shim") {
		return true
	}
	file, err := os.Open(resolved)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 2)
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == "#!"
}

// pyenvChoice reads which installed version pyenv would run, since asking it
// takes longer than starting several spaces. It returns "" when unsure.
func pyenvChoice(shims, program string) string {
	root := filepath.Dir(shims)
	if filepath.Base(shims) != "shims" {
		return ""
	}
	versions := cmp.Or(strings.ReplaceAll(os.Getenv("PYENV_VERSION"), ":", " "),
		localPythonVersion(), readText(filepath.Join(root, "version")))
	for version := range strings.FieldsSeq(versions) {
		if !filepath.IsLocal(version) {
			continue
		}
		// A version such as 3.12 stands for its latest release.
		var latest string
		for _, found := range append(matches(filepath.Join(root, "versions"), []string{version + ".*"}),
			filepath.Join(root, "versions", version)) {
			candidate := filepath.Join(found, "bin", program)
			if executable(candidate) && (filepath.Base(found) == version || len(candidate) >= len(latest)) {
				latest = candidate
			}
		}
		return latest
	}
	return ""
}

func localPythonVersion() string {
	dir, err := os.Getwd()
	for ; err == nil; dir = filepath.Dir(dir) {
		if version := readText(filepath.Join(dir, ".python-version")); version != "" || dir == "/" {
			return version
		}
	}
	return ""
}

func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
