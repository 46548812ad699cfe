package native_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
)

const systemPython = "/usr/bin/python3"

// fakeHome is a home with secrets.
func fakeHome(t *testing.T) string {
	t.Helper()
	home := nativetest.ToolchainDir(t)
	for _, name := range []string{
		".ssh/secret", ".local/share/secret", ".local/bin/secret",
		".bun/secret", ".nvm/v20/etc/secret", "project/secret",
	} {
		write(t, filepath.Join(home, name), "")
	}
	t.Setenv("HOME", home)
	return home
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)))
}

// install copies a real program to where a version manager would put it.
func install(t *testing.T, program, path string) {
	t.Helper()
	source, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s on PATH", program)
	}
	if program != "bun" {
		located, err := exec.Command(source, "-p", "process.execPath").Output()
		must(t, err)
		source = strings.TrimSpace(string(located))
	}
	content, err := os.ReadFile(source)
	must(t, err)
	write(t, path, string(content))
}

func makeVenv(t *testing.T, dir string) {
	t.Helper()
	if printed, err := exec.Command(systemPython, "-m", "venv", "--without-pip", dir).CombinedOutput(); err != nil {
		t.Skipf("needs %s with the venv module: %v: %s", systemPython, err, printed)
	}
	sites, _ := filepath.Glob(dir + "/lib/python3*/site-packages")
	write(t, sites[0]+"/installed.py", "print('from the venv')")
}

// expectInside checks a command's output, and that no secret in home shows.
func expectInside(t *testing.T, home, path, command, want string) {
	t.Helper()
	t.Setenv("PATH", path+":/usr/bin:/bin")
	box := start(t, nativetest.Backend(t))
	if got := output(t, box, command); got != want {
		t.Errorf("%s printed %q, want %q", command, got, want)
	}
	got := output(t, box, "find "+home+" /opt -name secret 2>/dev/null; touch $(dirname $(command -v "+
		strings.Fields(command)[0]+"))/x 2>/dev/null && echo writable")
	if got != "" {
		t.Errorf("the space sees too much: %s", got)
	}
}

func TestToolchainsInTheHomeWorkAndShowNothingElse(t *testing.T) {
	t.Run("AVirtualEnvironment", func(t *testing.T) {
		home := fakeHome(t)
		makeVenv(t, home+"/project")
		expectInside(t, home, home+"/project/bin", "python3 -m installed", "from the venv")
	})
	t.Run("AVirtualEnvironmentUnderTmp", func(t *testing.T) {
		home, venv := fakeHome(t), t.TempDir()
		makeVenv(t, venv)
		expectInside(t, home, venv+"/bin", "python3 -m installed; ls -A /tmp", "from the venv")
	})
	t.Run("PyenvsChosenVersion", func(t *testing.T) {
		home := fakeHome(t)
		makeVenv(t, home+"/.pyenv/versions/3.99.10")
		makeVenv(t, home+"/.pyenv/versions/3.99.9")
		write(t, home+"/.pyenv/shims/python3", "#!/bin/sh\nexit 1")
		t.Setenv("PYENV_VERSION", "3.99")
		expectInside(t, home, home+"/.pyenv/shims",
			"python3 -c 'import sys; print(sys.prefix)'", home+"/.pyenv/versions/3.99.10")
	})
	t.Run("NodeBehindALinkedDirectory", func(t *testing.T) {
		home := fakeHome(t)
		install(t, "node", home+"/.nvm/v20/bin/node")
		write(t, home+"/.nvm/v20/lib/node_modules/npm/cli.js", "#!/usr/bin/env node\nconsole.log('npm')")
		must(t, errors.Join(os.Symlink("../lib/node_modules/npm/cli.js", home+"/.nvm/v20/bin/npm"),
			os.Symlink("v20", home+"/.nvm/current")))
		expectInside(t, home, home+"/.nvm/current/bin", "node -p process.execPath; npm", home+"/.nvm/v20/bin/node\nnpm")
	})
	t.Run("NodeBehindAShim", func(t *testing.T) {
		home := fakeHome(t)
		install(t, "node", home+"/.asdf/installs/node/bin/node")
		write(t, home+"/.asdf/shims/node", "#!/bin/sh\nexec "+home+"/.asdf/installs/node/bin/node \"$@\"")
		expectInside(t, home, home+"/.asdf/shims", "node -p process.execPath", home+"/.asdf/installs/node/bin/node")
	})
	t.Run("CodeServerWhoseLauncherIsAScript", func(t *testing.T) {
		home := fakeHome(t)
		prefix := home + "/.local/lib/code-server-4"
		write(t, prefix+"/bin/code-server", "#!/bin/sh\ncat "+prefix+"/lib/vscode/name")
		write(t, prefix+"/lib/vscode/name", "editor")
		write(t, prefix+"/etc/secret", "")
		must(t, os.Symlink(prefix+"/bin/code-server", home+"/.local/bin/code-server"))
		expectInside(t, home, home+"/.local/bin", "code-server", "editor")
	})
	t.Run("BunLinkedFromASharedDirectory", func(t *testing.T) {
		home := fakeHome(t)
		install(t, "bun", home+"/.bun/bin/bun")
		must(t, os.Symlink(home+"/.bun/bin/bun", home+"/.local/bin/bun"))
		expectInside(t, home, home+"/.local/bin", "bun -p process.execPath", home+"/.bun/bin/bun")
	})
}
