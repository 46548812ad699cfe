//go:build linux

package hostimage

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const shimTimeout = 10 * time.Second

// locators are the arguments that make a program print its own path.
var locators = map[string][]string{
	"python3": {"-I", "-c", "import sys; print(sys.executable)"},
	"node":    {"-p", "process.execPath"},
	"bun":     {"-p", "process.execPath"},
}

// behindShim returns the program that a version manager's shim would run, since the shim itself needs the user's
// home. It returns "" for any other program, and when unsure.
func behindShim(ctx context.Context, program string) string {
	if !isShim(program) {
		return ""
	}
	dir, name := filepath.Dir(program), filepath.Base(program)
	if isRustup(program) {
		return rustupChoice(name)
	}
	if chosen := pyenvChoice(dir, name); chosen != "" || locators[name] == nil {
		return chosen
	}
	ctx, cancel := context.WithTimeout(ctx, shimTimeout)
	defer cancel()
	shim := exec.CommandContext(ctx, program, locators[name]...)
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

// isShim recognises links to a manager's own program, and scripts in place of an interpreter.
func isShim(program string) bool {
	if !executable(program) {
		return false
	}
	resolved, _ := filepath.EvalSymlinks(program)
	return filepath.Base(filepath.Dir(program)) == "shims" || strings.HasSuffix(resolved, "-shim") ||
		isRustup(program) || locators[filepath.Base(program)] != nil && hasMagic(program, scriptMagic)
}

// isRustup recognises rustup's proxies, which are symbolic or hard links to it.
func isRustup(program string) bool {
	proxy, proxyErr := os.Stat(program)
	rustup, rustupErr := os.Stat(filepath.Join(filepath.Dir(program), "rustup"))
	return proxyErr == nil && rustupErr == nil && os.SameFile(proxy, rustup)
}

// rustupChoice reads which toolchain is rustup's default. Asked, it might download one.
func rustupChoice(program string) string {
	home, _ := os.UserHomeDir()
	root := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup"))
	name := os.Getenv("RUSTUP_TOOLCHAIN")
	for line := range strings.Lines(readText(filepath.Join(root, "settings.toml"))) {
		if key, value, _ := strings.Cut(line, "="); name == "" && strings.TrimSpace(key) == "default_toolchain" {
			name = strings.Trim(value, " \"'\n")
		}
	}
	if !filepath.IsAbs(root) || !filepath.IsLocal(name) {
		return ""
	}
	// A name such as nightly leaves out the machine's triple. One with a date sorts first, so the last is taken.
	found := matches(filepath.Join(root, "toolchains"), name+"-*/bin/"+program, name+"/bin/"+program)
	if len(found) == 0 {
		return ""
	}
	return found[len(found)-1]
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
		for _, found := range append(matches(filepath.Join(root, "versions"), version+".*"),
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
