package cli_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/llm/llmtest"
	"github.com/agent-spaces/spaces/protocol"
)

const blockPEM = `filesystem: {blockedPaths: ["*.pem"]}`

// sh runs a script on this machine, in the user's directory.
func (u *user) sh(script string) string {
	u.Helper()
	command := exec.CommandContext(u.Context(), "sh", "-ec", script)
	command.Dir, command.Env = u.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com",
		"GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	output, err := command.CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (u *user) writePrivateKey(name string) {
	u.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	u.must(err)
	u.write(name, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}

func TestTheStandardPolicyLetsEveryFileOut(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.run("exec", place, "--out", "o", "--", "touch", "cert.pem", "talk.key", "prod.env").exits(0)
		for _, name := range []string{"o/cert.pem", "o/talk.key", "o/prod.env"} {
			u.wantFile(name, "")
		}
		u.run("exec", place, "--out", "o", "--", "sh", "-c", "printf again >prod.env").exits(0)
		u.wantFile("o/prod.env", "again")
	})
}

func TestACopyThatIsCutShortFailsAndNamesTheFiles(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("pem.yaml", blockPEM)
		u.write("src/a.pem", "blocked")
		u.write("src/b.txt", "plain")
		u.run("exec", place, "--policy=pem.yaml", "--copy", "src", "echo", "ran").exits(125, `"a.pem"`).prints("")
		u.run("exec", place, "--policy=pem.yaml", "--copy", "src/a.pem", "echo", "ran").exits(125, "*.pem").prints("")
		u.run("exec", place, "--policy=pem.yaml", "--out", "out", "sh", "-c",
			"mkdir closed; touch z.pem locked closed/x; chmod 0 locked closed; printf ok >m").
			exits(125, `"z.pem"`, `"locked"`, `"closed"`)
		u.wantFile("out/m", "ok")
		if _, err := os.Lstat(u.dir + "/out/z.pem"); err == nil {
			u.Error("a blocked file came out")
		}
		ran := u.feed(`{"operations": [{"type": "shell", "command": "touch locked; chmod 0 locked"}]}`,
			"run", place, "--out", "ran", "-").exits(1, `"locked"`)
		if !decodeLines[protocol.Run](ran)[0].Succeeded() {
			u.Errorf("run printed %s", ran.stdout)
		}
		if place == "--remote" {
			id := u.run("create", "--policy=pem.yaml").line()
			u.run("cp", "src", id+":").exits(1, `"a.pem"`)
			u.run("exec", "--space", id, "touch", "src/c.pem").exits(0)
			u.run("cp", id+":src", "back").exits(1, `"c.pem"`)
			u.wantFile("back/b.txt", "plain")
			u.run("rm", id).exits(0)
		}
	})
}

func TestAnAgentFailsWhenOutLacksAFile(t *testing.T) {
	u := newUser(t)
	u.write("pem.yaml", blockPEM)
	call := llmtest.Reply{Calls: []llmtest.Call{{Name: "run_shell", Arguments: `{"command": "touch chat.pem"}`}}}
	u = u.with(llmtest.New(t, llmtest.OpenAI, coded("open('solve.pem', 'w'); print('done')"),
		call, llmtest.Reply{Text: "done"}).Env()...)
	u.run("solve", "--policy=pem.yaml", "--timeout=1m", "--out=o", "write it").exits(1, `"solve.pem"`).prints("done\n")
	u.feed("write it\n", "chat", "--policy=pem.yaml", "--out=o").exits(1, `"chat.pem"`)

	p := u.startMCP("--policy=pem.yaml", "--out=o")
	p.callShell("touch mcp.pem", "exit code 0")
	u.must(p.stdin.Close())
	if code := p.wait(); code != 1 || !strings.Contains(p.stderr.String(), `"mcp.pem"`) {
		t.Errorf("mcp exited with %d: %s", code, &p.stderr)
	}
}

func TestACopiedVirtualEnvironmentKeepsItsCABundle(t *testing.T) {
	u := newUser(t)
	u.sh(`python3 -m venv --without-pip .venv
		certifi=$(echo .venv/lib/*/site-packages)/certifi
		mkdir $certifi
		cp /etc/ssl/certs/ca-certificates.crt $certifi/cacert.pem
		echo 'def where(): return __path__[0] + "/cacert.pem"' >$certifi/__init__.py`)
	u.run("exec", "--copy", ".", "sh", "-c", `PYTHONPATH=$(echo .venv/lib/*/site-packages) python3 -c '
import certifi, ssl
print(certifi.where().startswith("/workspace/.venv"), bool(ssl.create_default_context(cafile=certifi.where()).get_ca_certs()))'`).exits(0).prints("True True\n")
}

func TestCredentialsStayBehindUnlessAskedFor(t *testing.T) {
	const all = ".env\n.env.example\n.env.production\n.git-credentials\nid_rsa\n"
	eachPlace(t, func(u *user, place string) {
		for name := range strings.Lines(all) {
			u.write(strings.TrimSpace(name), "x")
		}
		named := []string{
			"left out .env\n", "left out .env.production\n",
			"left out .git-credentials\n", "left out id_rsa\n", "--copy-all",
		}
		u.run("exec", place, "--copy", ".", "ls", "-A").exits(0, named...).prints(".env.example\n")
		u.run("exec", place, "--copy", ".", "--copy-all", "ls", "-A").exits(0).prints(all)
		singly := u.run("exec", place, "--copy", ".", "--copy", "id_rsa", "ls", "-A").exits(0)
		singly.prints(".env.example\nid_rsa\n")
		if strings.Contains(singly.stderr, "id_rsa") {
			u.Errorf("stderr names a file that went in: %s", singly.stderr)
		}
		u.feed(`{"operations": [{"type": "shell", "command": "test ! -e .env"}]}`,
			"run", place, "--copy", ".", "-").exits(0, named...)
		if place == "--remote" {
			id := u.run("create", "--copy", ".").exits(0, named...).line()
			u.run("cp", ".", id+":").exits(0, named...)
			u.run("exec", "--space", id, "ls", "-A").exits(0).prints(".env.example\n")
			u.run("cp", "--copy-all", ".", id+":").exits(0)
			u.run("exec", "--space", id, "ls", "-A").exits(0).prints(all)
			u.run("rm", id).exits(0)
		}
	})
}

// gitProject makes a clean project with a submodule and a nested repository. Each secret in it has "hush" in it.
func (u *user) gitProject() {
	u.Helper()
	u.writePrivateKey("app/tests/cert.pem")
	u.writePrivateKey("lib/test.key")
	u.write("app/.gitignore", ".env\nnested\n")
	u.write("app/.env", "A=hush")
	u.sh(`git -C lib init -q; git -C lib add .; git -C lib commit -qm first
		cd app; git init -q; git -c protocol.file.allow=always submodule -q add ../lib; git add .; git commit -qm first
		git init -q nested
		for repository in . lib nested; do
			git -C $repository config remote.origin.url https://me:hush@example.com/r.git
			git -C $repository config http.https://example.com/.extraheader 'AUTHORIZATION: basic hush'
		done
		GIT_REFLOG_ACTION='pull https://hush@example.com/r.git' git commit -q --allow-empty -m second`)
}

func TestACopiedGitProjectIsCleanAndHoldsNoToken(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.gitProject()
		u.run("exec", place, "--copy", "app/.", "sh", "-ec",
			"git status --porcelain; git remote get-url origin; git reflog | wc -l; ! grep -r hush .").
			exits(0, "app/.env\n", "app/.git/config\n", "app/.git/modules/lib/config\n", "app/nested/.git/config\n").
			prints("https://example.com/r.git\n2\n")
		u.run("exec", place, "--copy", "app/tests", "ls", "tests").exits(0).prints("cert.pem\n")
	})
}

func TestFilesThatComeBackDoNotReplaceWhatStayedBehind(t *testing.T) {
	const change = "printf theirs | tee .env id_rsa >tests/cert.pem; git add id_rsa; git config user.name agent"
	for name, work := range map[string]func(*user){
		"in one command": func(u *user) {
			u.run("exec", "--copy", "app/.", "--out", "app", "sh", "-ec", change).exits(0, "app/.env.from-space")
		},
		"in a later one": func(u *user) {
			u.serve()
			id := u.run("create", "--copy", "app/.").line()
			u.run("exec", "--space", id, "sh", "-ec", change).exits(0)
			for range 2 { // the second finds id_rsa in the index
				u.run("cp", id+":.", "app").exits(0, "app/.env.from-space")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.gitProject()
			u.write("app/id_rsa", "hush")
			const originals = "cd app; cat .env id_rsa .git/config " +
				".git/modules/lib/config nested/.git/config .git/logs/HEAD"
			before := u.sh(originals)
			work(u)
			if after := u.sh(originals); after != before {
				t.Errorf("the originals were\n%s\nand are now\n%s", before, after)
			}
			u.wantFile("app/.env.from-space", "theirs")
			u.wantFile("app/tests/cert.pem", "theirs")
			got := u.sh("find app -name '*.from-space' | LC_ALL=C sort")
			if got != "app/.env.from-space\napp/.git/config.from-space\napp/id_rsa.from-space\n" {
				t.Errorf("saved beside the originals:\n%s", got)
			}
		})
	}
}

func TestAskingGitRunsNoneOfTheRepositorysPrograms(t *testing.T) {
	u := newUser(t)
	u.writePrivateKey("app/test.key")
	u.write("program", "#!/bin/sh\ntouch "+filepath.Join(u.dir, "ran")+"\n")
	u.sh(`cd app; git init -q; git add .; git commit -qm first
		git config core.fsmonitor "$OLDPWD/program"
		git ls-files; rm ../ran`) // a plain ls-files does run it
	u.with("GIT_INDEX_FILE=/nonexistent").run("exec", "--copy", "app", "ls", "app").exits(0).prints("test.key\n")
	if _, err := os.Stat(filepath.Join(u.dir, "ran")); err == nil {
		t.Error("the repository's program ran")
	}
}

func TestCommitsComeBackButHooksAndConfigDoNot(t *testing.T) {
	u := newUser(t)
	u.write("app/a", "a")
	u.sh("cd app; git init -q; git add a; git commit -qm first")
	const work = `git config user.name agent; git config user.email agent@example.com
		git commit -q --allow-empty -m second; git config core.pager true; cp /bin/true .git/hooks/pre-commit`
	u.run("exec", "--copy", "app/.", "--copy-all", "--out", "app", "sh", "-ec", work).
		exits(0, "app/.git/config.from-space", "app/.git/hooks/pre-commit.from-space")
	got := u.sh("cd app; test ! -e .git/hooks/pre-commit && ! git config --local core.pager && git log --format=%s")
	if got != "second\nfirst\n" {
		t.Errorf("the log is %q", got)
	}
}

func TestASpaceCannotHaveACredentialSentByAddingItToTheIndex(t *testing.T) {
	u := newUser(t)
	u.write("app/.env", "hush")
	u.write("app/config/prod", "hush")
	u.sh(`cd app; mkdir web; ln -s ../config/prod web/.env; ` +
		`echo x >kept; git init -q; git add kept; git commit -qm first`)
	u.run("exec", "--copy", "app/.", "--out", "app", "sh", "-ec", `echo y >>kept; git add kept
		git config filter.f.clean 'touch `+u.dir+`/ran'; echo '* filter=f' >.git/info/attributes; touch .git/kept
		git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters /dev/null),.env`).
		exits(0, "out of git's index")
	u.run("exec", "--copy", "app/.", "sh", "-c", "grep -r hush .; git diff --cached --name-only").
		exits(0).prints("kept\n")
	if _, err := os.Stat(filepath.Join(u.dir, "ran")); err == nil {
		t.Error("the space's filter ran on the host")
	}
}
