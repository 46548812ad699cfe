package release

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
	"github.com/agent-spaces/spaces/sdk/sdktest"
)

// quickly has the compiler and the linker spend memory to save time.
const quickly = "GOGC=400"

// doMainJob uses the spaces on the account's PATH.
func (a *account) doMainJob() {
	a.Helper()
	const message = `{"operations": [{"type": "shell", "command": "echo $((6 * 7)) in $PWD"}]}`
	a.wantOutput(`spaces exec -- sh -c 'echo $(id -un)@$(uname -n)'`, "agent@space")
	a.wantOutput(`echo '`+message+`' | spaces run -`, "42 in /workspace")
	run := data[protocol.Run](a.serve(), "/v1/runs", message)
	if !run.Succeeded() || run.Events[0].Stdout != "42 in /workspace\n" {
		a.Errorf("the server answered %+v", run)
	}
}

func TestTheArchiveWorksForAnOrdinaryUser(t *testing.T) {
	machinetest.Long(t)
	t.Parallel()
	a, platform := newAccount(t, false), runtime.GOOS+"/"+runtime.GOARCH
	run(t, "make", "-C", checkout, "dist", "PLATFORMS="+platform, "SDKS=", "DIST="+a.path("download"), quickly)
	dir := a.sh(`cd download; sha256sum --quiet -c SHA256SUMS; tar -xzf spaces-*.tar.gz -C ..; cd ../spaces-*; pwd`)
	a.wantOutput("ls "+dir+" "+dir+"/completions", "LICENSE", "README.md", "docs", "_spaces", "spaces.fish")
	a.wantOutput(dir+"/spaces exec -- echo unpacked", "unpacked")

	a.sh(`ln -s "$1/spaces" .local/bin/`, dir)
	a.doMainJob()

	a.sh(`mkdir -p .config/agent-spaces; echo 'no: [such' >.config/agent-spaces/config.yaml; ! spaces keys ls`)
	release := strings.Split(filepath.Base(dir), "-")[1]
	a.wantOutput("spaces version --json", `{"version":"`+release, `"platform":"`+platform+`"`)
	a.wantOutput("bash -n "+dir+"/completions/spaces.bash; spaces __complete exec --backend ''", "native\ndocker\n")
}

func TestAnInstallFromAGitURLWorksForAnOrdinaryUser(t *testing.T) {
	machinetest.Long(t)
	t.Parallel()
	a, origin, clone := newAccount(t, false), t.TempDir(), t.TempDir()
	// The origin has the files as they are now, committed or not.
	run(t, "git", "init", "--quiet", "--bare", origin)
	git := []string{
		"-C", checkout, "--git-dir", origin, "--work-tree", ".", "-c", "user.name=test",
		"-c", "user.email=test@example.com", "-c", "core.compression=0",
	}
	run(t, "git", append(git, "add", "--all")...)
	run(t, "git", append(git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=test")...)

	t.Run("the programs", func(t *testing.T) {
		run(t, "git", "clone", "--quiet", "file://"+origin, clone)
		// In another directory this module is compiled anew, which is quicker with no optimising.
		flags := run(t, "go", "env", "GOFLAGS") + " '-gcflags=github.com/agent-spaces/...=-N -l -dwarf=false'"
		run(t, "env", quickly, "GOFLAGS="+flags, "make", "-C", clone, "install", "PREFIX="+a.path(".local"))
		a := &account{t, a.home, a.env, a.as}
		a.wantOutput("spaces version", "+"+run(t, "git", "-C", clone, "rev-parse", "--short=12", "HEAD")+" ")
		a.wantOutput("cat .local/share/bash-completion/completions/spaces", "complete ")
		a.doMainJob()
	})

	t.Run("the Python SDK", func(t *testing.T) {
		python, site := filepath.Join(sdktest.Tools(t), "venv", "bin", "python"), t.TempDir()
		run(t, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check",
			"--no-index", "--no-deps", "--no-build-isolation",
			"--no-compile", "--target", site, "git+file://"+origin+"#subdirectory=sdk/python")
		run(t, "env", "PYTHONPATH="+site, python, "-c", "from agent_spaces import AgentSpaces")
	})
}
