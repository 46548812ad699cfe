package policy_test

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

func withPaths(allowed, blocked []string) (*policy.Policy, error) {
	return new(policy.Catalog).Resolve("permissive", protocol.PolicyOverrides{
		Filesystem: protocol.FilesystemPolicy{AllowedPaths: allowed, BlockedPaths: blocked},
	})
}

// reads takes a path that may be relative to the workspace, and ends with a slash if it is a directory.
func reads(p *policy.Policy, name string) bool {
	if !path.IsAbs(name) {
		name = "/workspace/" + name
	}
	return p.Path(path.Clean(name), policy.Read, strings.HasSuffix(name, "/")).Verdict == policy.Allow
}

func TestPathRules(t *testing.T) {
	list := func(text string) []string {
		if text == "" {
			return nil
		}
		return strings.Fields(text)
	}
	for _, c := range []struct{ allowed, blocked, passes, fails string }{
		{"", "*.key", "key a.keys", "a.key .key d/a.key a.key/f /tmp/a.key /home/agent/d/a.key \xff.key"},
		{"", ".*", "./ /home/agent/ a.b", ".a d/.a/b /home/agent/.ssh/id"},
		{"", "workspace agent tmp", "./ /tmp/a /home/agent/a", "tmp/a"},
		{"", "/a ./b c/d /workspace/e", "x/a x/b x/c/d x/e /tmp/a /tmp/e", "a a/f b c/d e"},
		{
			"", "~/.ssh /tmp/a/ /home/agent/b", ".ssh /tmp/a tmp/a/",
			"/home/agent/.ssh/id /tmp/a/ /tmp/a/f /home/agent/b",
		},
		{"", "/tmp ~/", "tmp /workspace/a", "/tmp/ /tmp/a /home/agent/a"},
		{"", "**/a/b d/**", "d/ a/x/b", "a/b /tmp/x/a/b d/x d/x/y"},
		{"", "*.env !ok.env d/ !d/f", "ok.env d", "a.env d/f"},
		{"", `\#a \!b \{c\}`, "a b c", "#a !b {c}"},
		{"app/src/", "", "./ app/ app/src/ app/src/a/b", "app app/b other/ /tmp/ /tmp/app/src/a /etc/passwd"},
		{"*.py", "secret*", "a.py d/ d/a.py /tmp/a.py", "a.txt secret.py /usr/a.py"},
		{"/src !/src/private", "", "src/a", "src/private/ src/private/a"},
		{"", "/etc/shadow /* !/etc", "/etc/passwd /usr/a /tmp/a etc/passwd", "/etc/shadow etc/shadow a"},
		{"", "*.key ~/.ssh", "/srv/.ssh/id /home/.ssh", "/srv/a.key /root/.ssh/id /home/other/.ssh/id"},
		{"/srv/data", "", "/ /srv/ /srv/data/a srv/data/a", "/srv/other /etc/"},
		{"/ /*", "", "a d/a", "/etc/passwd /tmp/a"},
		{"* !private/", "", "a /tmp/a private", "private/ d/private/a"},
	} {
		p, err := withPaths(list(c.allowed), list(c.blocked))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range list(c.passes + " " + c.fails) {
			if want := slices.Contains(list(c.passes), name); reads(p, name) != want || !p.HasPathRules() {
				t.Errorf("allowed %q, blocked %q: reading %q must be %t", c.allowed, c.blocked, name, want)
			}
		}
	}
	decidedBy(t, resolve(t, "standard", `{"filesystem": {"allowedPaths": []}}`).
		Path("/workspace/a", policy.Read, false), "filesystem.allowedPaths")
	decidedBy(t, resolve(t, "standard", `{"filesystem": {"enabled": false}}`).Path("/tmp/a.key", policy.Read, false),
		"filesystem.enabled")
}

func TestPathRulesFollowTheWorkdirAndTheCeilingsDoNot(t *testing.T) {
	catalog, err := policy.NewCatalog(nil, protocol.PolicyOverrides{
		Filesystem: protocol.FilesystemPolicy{BlockedPaths: []string{"deploy/keys"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	p, err := catalog.Resolve("standard", protocol.PolicyOverrides{Filesystem: protocol.FilesystemPolicy{
		AllowedPaths: []string{"src/lib", "*.md", "/workspace"}, BlockedPaths: []string{"/app/src/lib/own"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"/app/": true, "/app/src/lib/a": true, "/app/d/a.md": true, "/workspace/a": true,
		"/app/a": false, "/usr/a.md": false, "/app/src/lib/own": false, "/workspace/deploy/keys": false,
	} {
		if reads(p.InWorkdir("/app"), name) != want {
			t.Errorf("reading %s must be %t", name, want)
		}
	}
}

func TestAReadOnlyPolicyLeavesOnlyTmpAndTheHomeToWrite(t *testing.T) {
	p := resolve(t, "standard", `{"filesystem": {"readOnly": true}}`).InWorkdir("/app")
	for name, want := range map[string]bool{
		"/tmp/a": true, "/home/agent/a": true, "/root/a": true, "/workspace/a": false, "/app/a": false, "/etc/a": false,
	} {
		if (p.Path(name, policy.Write, false).Verdict == policy.Allow) != want {
			t.Errorf("writing %s must be %t", name, want)
		}
	}
}

func TestManyWildcardsOnADeepPathStillGetAnAnswer(t *testing.T) {
	p, err := withPaths(nil, []string{strings.Repeat("**/a/", 29) + "b", strings.Repeat("*a", 100) + "b"})
	if err != nil || !reads(p, strings.Repeat("a/", 1500)+strings.Repeat("a", 255)) {
		t.Errorf("denied, or %v", err)
	}
}

// pathPatterns leaves out the like of a**/b, where git crosses directories against its own manual.
var pathPatterns = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
	segment := rapid.SampledFrom([]string{
		"a", "b", "*", "**", "?", "*.x", "a*", "[ab]", "[!a]", ".*", `\a`, "*a**", "a.x",
	})
	return rapid.SampledFrom([]string{"", "", "/", "!", "!/"}).Draw(t, "start") +
		strings.Join(rapid.SliceOfN(segment, 1, 3).Draw(t, "segments"), "/") +
		rapid.SampledFrom([]string{"", "", "/", " "}).Draw(t, "end")
}), 1, 4)

// tree returns paths three levels deep, each directory before its content.
func tree(dir string) (names []string) {
	names = []string{dir + "a.x", dir + "c", dir + ".d"}
	for _, sub := range []string{"a/", "b/", "b.x/"} {
		names = append(names, dir+sub)
		if strings.Count(dir, "/") < 2 {
			names = append(names, tree(dir+sub)...)
		}
	}
	return names
}

func TestBlockedPathsAreThoseThatGitIgnores(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git on PATH")
	}
	dir, names := t.TempDir(), tree("")
	git := func(input string, args ...string) (string, error) {
		command := exec.Command("git", args...)
		command.Dir = dir
		command.Stdin = strings.NewReader(input)
		command.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + dir}
		out, err := command.Output()
		return string(out), err
	}
	_, err := git("", "init", "-q")
	var asked string
	for _, name := range names {
		asked += path.Clean(name) + "\n"
		if strings.HasSuffix(name, "/") {
			err = errors.Join(err, os.Mkdir(filepath.Join(dir, name), 0o700))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		patterns := pathPatterns.Draw(t, "patterns")
		p, err := withPaths(nil, patterns)
		err = errors.Join(err,
			os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(strings.Join(patterns, "\n")), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		ignored, err := git(asked, "check-ignore", "--stdin")
		if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1) {
			t.Fatal(err)
		}
		for _, name := range names {
			if byGit := slices.Contains(strings.Fields(ignored), path.Clean(name)); reads(p, name) == byGit {
				t.Fatalf("%q: git says ignored=%t for %s", patterns, byGit, name)
			}
		}
	})
}

func TestWhatIsAllowedCanBeReachedAndIsNamedByARule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := pathPatterns.Draw(t, "patterns")
		allowing, _ := withPaths(patterns, nil)
		blocking, _ := withPaths(nil, patterns)
		for _, name := range tree("") {
			if parent := path.Dir(path.Clean(name)) + "/"; reads(allowing, name) && !reads(allowing, parent) {
				t.Fatalf("%q allows %s and not %s", patterns, name, parent)
			}
			if !strings.HasSuffix(name, "/") && reads(allowing, name) && reads(blocking, name) {
				t.Fatalf("%q allows %s, which it does not match", patterns, name)
			}
		}
	})
}

func FuzzPathRule(f *testing.F) {
	for _, seed := range [][2]string{
		{"*.key", "d/a.key"}, {"/a/**/[b-d]?/", "a/x/cc"}, {`~/\!`, "../home/agent/!"}, {"!**", "\xff"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p, err := withPaths(nil, []string{pattern})
		if err != nil {
			namesField(t, err, protocol.CodeValidation, "policyOverrides.filesystem.blockedPaths[0]")
			return
		}
		name = path.Join("/workspace", name)
		if ruleOf(t, p.Path(name, policy.Read, false)) != "" && reads(p, name+"/") {
			t.Errorf("%q blocks the file %q and not the directory", pattern, name)
		}
		if strings.HasPrefix(name, "/workspace/") && !reads(p, name+"/") && reads(p, name+"/child") {
			t.Errorf("%q blocks %q and not what is in it", pattern, name)
		}
	})
}
