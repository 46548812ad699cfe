package native_test

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
)

const systemPython = "/usr/bin/python3"

// fakeHome is a home with secrets.
func fakeHome(t *testing.T) string {
	t.Helper()
	home := nativetest.ToolchainDir(t)
	for _, name := range []string{
		".ssh/secret", ".local/share/secret", ".local/bin/secret",
		".local/share/uv/credentials/secret", "bin/secret", "go/src/secret", "go/pkg/secret", "secret",
		".bun/secret", ".nvm/v20/etc/secret", "project/secret",
	} {
		write(t, filepath.Join(home, name), "")
	}
	t.Setenv("HOME", home)
	return home
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.RemoveAll(path)) // it may be a hard link to a real toolchain's file
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)))
}

// install copies a real program to where a version manager would put it.
func install(t *testing.T, program, path string) {
	t.Helper()
	source, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s on PATH", program)
	}
	if program == "node" {
		located, err := exec.Command(source, "-p", "process.execPath").Output()
		must(t, err)
		source = strings.TrimSpace(string(located))
	}
	content, err := os.ReadFile(source)
	must(t, err)
	write(t, path, string(content))
}

// ask returns what a real program prints, and skips the test if there is none.
func ask(t *testing.T, program string, args ...string) string {
	t.Helper()
	printed, err := exec.Command(program, args...).Output()
	if err != nil {
		t.Skipf("needs %s on PATH: %v", program, err)
	}
	return strings.TrimSpace(string(printed))
}

// copyTrees copies parts of a real installation into dir, as hard links where it can.
func copyTrees(t *testing.T, dir, from string, parts ...string) {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o755))
	copier := exec.Command("sh", append([]string{"-c", `cp -al "$@" "$0" || cp -af "$@" "$0"`, dir}, parts...)...)
	copier.Dir = from
	must(t, copier.Run())
}

// dummyCredential is what the tests plant in files whose names a toolchain dictates.
const dummyCredential = "planted-dummy-credential"

func makeVenv(t *testing.T, dir string) {
	t.Helper()
	if printed, err := exec.Command(systemPython, "-m", "venv", "--without-pip", dir).CombinedOutput(); err != nil {
		t.Skipf("needs %s with the venv module: %v: %s", systemPython, err, printed)
	}
	sites, _ := filepath.Glob(dir + "/lib/python3*/site-packages")
	write(t, sites[0]+"/installed.py", "print('from the venv')")
}

// plantedIn lists the small files below dir that hold dummyCredential.
func plantedIn(dir string) []string {
	found, _ := exec.Command("find", dir, "-type", "f", "-size", "-2", "-links", "1",
		"-exec", "grep", "-l", dummyCredential, "{}", "+").Output() // grep fails if there are none
	return strings.Fields(string(found))
}

// expectInside checks a command's output, and that no secret in home shows. It returns what doctor would list.
func expectInside(t *testing.T, home, path, command, want string) (toolchains map[string]string) {
	t.Helper()
	t.Setenv("PATH", path+":/usr/bin:/bin")
	backend := nativetest.Backend(t)
	box := start(t, backend)
	if got := output(t, box, command); got != want {
		t.Errorf("%s printed %q, want %q", command, got, want)
	}
	got := output(t, box, "cat "+strings.Join(plantedIn(home), " ")+" /dev/null 2>/dev/null | grep "+dummyCredential+
		"; find "+home+" /opt -name secret ! -type d 2>/dev/null; touch $(dirname $(command -v "+
		strings.Fields(command)[0]+"))/x 2>/dev/null && echo writable")
	if got != "" {
		t.Errorf("the space sees too much: %s", got)
	}
	return backend.Traits().Toolchains
}

func TestToolchainsInTheHomeWorkAndShowNothingElse(t *testing.T) {
	t.Run("AVirtualEnvironment", func(t *testing.T) {
		home := fakeHome(t)
		makeVenv(t, home+"/project")
		expectInside(t, home, home+"/project/bin", "python3 -m installed", "from the venv")
	})
	t.Run("AVirtualEnvironmentWithACheckoutOfPips", func(t *testing.T) {
		home := fakeHome(t)
		makeVenv(t, home+"/venv")
		write(t, home+"/venv/src/package/secret", "")
		write(t, home+"/venv/bin/tool", "#!/bin/sh\necho ran")
		expectInside(t, home, home+"/venv/bin", "tool", "ran")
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

func TestRustupsDefaultToolchainWorksWithoutItsCredentials(t *testing.T) {
	machinetest.Long(t)
	sysroot := ask(t, "rustc", "--print", "sysroot")
	home := fakeHome(t)
	t.Setenv("RUSTUP_HOME", "")
	t.Setenv("RUSTUP_TOOLCHAIN", "")
	toolchain := home + "/.rustup/toolchains/stable-x86_64-unknown-linux-gnu"
	copyTrees(t, toolchain, sysroot, "bin", "lib")
	write(t, home+"/.rustup/settings.toml", "version = \"12\"\ndefault_toolchain = \"stable\"\n")
	write(t, home+"/.cargo/credentials.toml", dummyCredential)
	install(t, "false", home+"/.cargo/bin/rustup") // it is never run
	must(t, os.Symlink("rustup", home+"/.cargo/bin/cargo"))
	listed := expectInside(t, home, home+"/.cargo/bin", "cargo new -q app && cd app && cargo run -q", "Hello, world!")
	if listed["cargo"] != toolchain+"/bin/cargo" {
		t.Errorf("listed %v", listed)
	}
}

func TestGoInTheHomeWorksWithoutItsProxysPassword(t *testing.T) {
	machinetest.Long(t)
	root := ask(t, "go", "env", "GOROOT")
	home := fakeHome(t)
	copyTrees(t, home+"/sdk/go", root, "bin", "pkg", "src", "VERSION")
	write(t, home+"/sdk/go/go.env", "GOTOOLCHAIN=local\nGOPROXY=http://me:"+dummyCredential+"@127.0.0.1\n")
	must(t, os.Chmod(home+"/sdk/go/go.env", 0o644))
	install(t, "true", home+"/go/bin/secret")
	listed := expectInside(t, home, home+"/go/bin:"+home+"/sdk/go/bin",
		`go env GOROOT GOTOOLCHAIN; echo 'package main; func main() { println("built") }' >m.go; go run m.go 2>&1`,
		home+"/sdk/go\nlocal\nbuilt")
	if listed["go"] != home+"/sdk/go/bin/go" {
		t.Errorf("listed %v", listed)
	}
}

func TestAJDKInTheHomeWorksWithoutItsPasswordFile(t *testing.T) {
	machinetest.Long(t)
	root := ask(t, "sh", "-c", `javac=$(command -v javac) && realpath "$javac"`)
	home := fakeHome(t)
	jdk := home + "/.sdkman/candidates/java/17"
	copyTrees(t, jdk, filepath.Dir(filepath.Dir(root)), "bin", "lib", "conf", "release")
	write(t, jdk+"/conf/management/jmxremote.password", dummyCredential)
	must(t, os.Symlink("17", jdk+"/../current"))
	const source = `class A { public static void main(String[] a) throws Exception {
		java.security.MessageDigest.getInstance("SHA-256"); System.out.print(System.getProperty("java.home")); } }`
	expectInside(t, home, home+"/.sdkman/candidates/java/current/bin", "java -version 2>/dev/null; "+
		"echo '"+source+"' >A.java && javac A.java && java A", jdk)
}

func TestUvAndItsEnvironmentWithNoPipWork(t *testing.T) {
	home := fakeHome(t)
	install(t, "uv", home+"/.local/bin/uv")
	ask(t, systemPython, "-m", "pip", "--version")
	venv := home + "/project/.venv"
	ask(t, "uv", "venv", "--offline", "--no-config", "--no-cache", "--python", systemPython, venv)
	write(t, home+"/project/.env", dummyCredential)
	write(t, venv+"/pip.conf", dummyCredential)
	const wheel = `mkdir a-1.dist-info; echo 'import sys; print(sys.prefix)' >a.py; touch a-1.dist-info/RECORD
		printf 'Metadata-Version: 2.1\nName: a\nVersion: 1\n' >a-1.dist-info/METADATA
		printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >a-1.dist-info/WHEEL
		python -m zipfile -c a-1-py3-none-any.whl a.py a-1.dist-info; rm -r a.py a-1.dist-info; `
	listed := expectInside(t, home, venv+"/bin:"+home+"/.local/bin", "uv venv -q --offline /tmp/own; "+wheel+
		"pip install -q --no-index ./*.whl && python -m a; uv pip install -q --offline -p /tmp/own ./*.whl && "+
		"/tmp/own/bin/python -m a; head -n2 $(command -v pip) | grep -c "+venv, venv+"\n/tmp/own\n1")
	if listed["uv"] != home+"/.local/bin/uv" || listed["python3"] != venv+"/bin/python3" {
		t.Errorf("listed %v", listed)
	}
}

func TestInstallationsAreKnownByTheirLayout(t *testing.T) {
	t.Run("Homebrew", func(t *testing.T) {
		home := fakeHome(t)
		brew := home + "/.linuxbrew"
		write(t, brew+"/Cellar/tool/1.0/bin/tool", "#!/bin/sh\ncat "+brew+"/opt/data/share/text")
		write(t, brew+"/Cellar/data/2.0/share/text", "poured")
		for _, name := range []string{"/etc/secret", "/var/secret", "/Homebrew/.git/secret"} {
			write(t, brew+name, "")
		}
		write(t, brew+"/lib/node_modules/npm/npmrc", dummyCredential)
		must(t, errors.Join(os.Mkdir(brew+"/bin", 0o755), os.Mkdir(brew+"/opt", 0o755),
			os.Symlink("../Cellar/tool/1.0/bin/tool", brew+"/bin/tool"),
			os.Symlink("../Cellar/data/2.0", brew+"/opt/data")))
		if listed := expectInside(t, home, brew+"/bin", "tool", "poured"); listed[".linuxbrew"] != brew+"/bin" {
			t.Errorf("listed %v", listed)
		}
	})
	t.Run("AProgramWithALibraryOfItsName", func(t *testing.T) {
		home := fakeHome(t)
		prefix := home + "/.local/opt/newlang-1"
		install(t, "cat", prefix+"/bin/newlang")
		write(t, prefix+"/lib/newlang1.0/prelude", "found")
		write(t, prefix+"/etc/secret", "")
		must(t, os.Symlink(prefix+"/bin/newlang", home+"/bin/newlang"))
		listed := expectInside(t, home, home+"/bin", "newlang "+prefix+"/lib/newlang1.0/prelude", "found")
		if listed["newlang"] != home+"/bin/newlang" {
			t.Errorf("listed %v", listed)
		}
	})
	t.Run("CredentialsAreCoveredWhereItMoves", func(t *testing.T) {
		home, prefix := fakeHome(t), t.TempDir()
		install(t, "cat", prefix+"/bin/show")
		write(t, prefix+"/lib/node_modules/npm/npmrc", dummyCredential)
		expectInside(t, home, prefix+"/bin", "show /opt/host"+prefix+"/lib/node_modules/npm/npmrc; echo ran", "ran")
	})
}

func TestAnOddPathEntryBringsInNothing(t *testing.T) {
	home := fakeHome(t)
	// Each of these looks like an installation, but for being a home or a project.
	path := []string{home, home + "/project"}
	for prefix, sign := range map[string]string{
		home: "", home + "/.local": "", home + "/checkout": ".git/HEAD", home + "/project": "Makefile",
		home + "/other-user": ".profile",
	} {
		install(t, "true", prefix+"/bin/app")
		write(t, prefix+"/bin/deploy", "#!/bin/sh")
		write(t, prefix+"/lib/app/secret", "")
		write(t, prefix+"/lib/node_modules/secret", "")
		write(t, prefix+"/"+cmp.Or(sign, "notes"), "")
		path = append(path, prefix+"/bin")
	}
	write(t, home+"/scripts/bin/app", "#!/bin/sh")
	write(t, home+"/scripts/lib/app/secret", "")
	must(t, errors.Join(os.Symlink(home+"/.ssh/secret", home+"/bin/uv"), os.Symlink("../.ssh", home+"/bin/keys")))
	path = append(path, home+"/scripts/bin", home+"/.ssh")
	expectInside(t, home, strings.Join(path, ":"), "ls -d "+home+" 2>/dev/null; echo $PATH | grep -c "+home+" || :", "0")
}

func TestTheUsersDataStaysOutWhereverItIsKept(t *testing.T) {
	home := fakeHome(t)
	for _, prefix := range []string{home + "/disk/linked", home + "/disk/named"} {
		write(t, prefix+"/bin/tool", "#!/bin/sh")
		write(t, prefix+"/lib/node_modules/tool/cli.js", "")
		write(t, prefix+"/share/keyrings/secret", "")
	}
	must(t, errors.Join(os.RemoveAll(home+"/.local"), os.Symlink("disk/linked", home+"/.local")))
	t.Setenv("XDG_DATA_HOME", home+"/disk/named/share")
	expectInside(t, home, home+"/.local/bin:"+home+"/disk/named/bin", "ls -d "+home+" 2>/dev/null || :", "")
}

// The name has it run with subordinate ids too.
func TestSudoSpacesStartThoughAToolchainHasComeWhereRootPutSomethingElse(t *testing.T) {
	withSudo(t)
	tools := t.TempDir()
	dir, err := datadir.Open(machinetest.TempDir(t))
	must(t, err)
	t.Cleanup(func() { must(t, datadir.RemoveTree(string(dir))) })
	for _, name := range []string{"linked", "file", "kind", "free"} {
		makeVenv(t, tools+"/"+name)
	}
	install(t, "true", tools+"/alone/uv")
	reopen := func(command, want string) {
		t.Run("", func(t *testing.T) {
			owner, err := dir.NewOwner()
			must(t, err)
			t.Cleanup(func() { must(t, owner.Release()) })
			box := startFrom(t, nativetest.Open(t, dir, owner), "kept", rootOnHost)
			expect(t, box, "mkdir -p /opt/host"+tools+"; cd $_; "+command, want)
			must(t, box.Keep(t.Context()))
		})
	}
	reopen("mkdir -p /own/bin kind alone/uv; ln -s /own linked; touch file kind/bin", "")
	const path = "@/linked/bin:@/file/bin:@/kind/bin:@/free/bin:@/alone:/usr/bin:/bin"
	t.Setenv("PATH", strings.ReplaceAll(path, "@", tools))
	reopen("find /own/bin alone/uv -mindepth 1; test -f file -a -f kind/bin && free/bin/python3 -m installed",
		"from the venv")
}

func TestPythonExistsWhereTheMachineHasOnlyPython3(t *testing.T) {
	home := fakeHome(t)
	ask(t, systemPython, "-V")
	must(t, os.Symlink(systemPython, home+"/bin/python3"))
	expectInside(t, home, home+"/bin", "python -c 'import sys; print(sys.version_info.major)'; readlink $(which python)",
		"3\n"+home+"/bin/python3")
	runWarm(t, start(t, nativetest.Backend(t)), guestclient.Command{Script: "python -c pass"})
}
