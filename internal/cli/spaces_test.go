package cli_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestASpaceLastsFromCreateToRm(t *testing.T) {
	u := newUser(t)
	u.serve()
	u.write("seed", "1\n")
	id := u.run("create", "demo", "--copy", "seed", "--memory", "256m", "--ttl", "0", "--metadata", "team=a").line()
	other := u.run("create").line()

	u.run("exec", "--space", id, "--env", "V=2", "--", "sh", "-c", "echo $V >>seed").exits(0)
	u.feed(messageLine("a", "echo $V >>seed")+messageLine("b", "xargs <seed"),
		"run", "--space", id, "--env", "V=3", "-").exits(0).wantRuns("a=", "b=1 2 3")
	listed := decodeLines[[]protocol.Space](u.run("ls", "--json", "--metadata", "team=a").exits(0))[0]
	if len(listed) != 1 || listed[0].Name != "demo" || listed[0].Limits.MemoryMB != 256 || listed[0].ExpiresAt != nil {
		t.Errorf("listed %+v", listed)
	}

	u.run("rm", "spc_none", id).exits(1, "spc_none").prints(id + "\n")
	u.run("ls", "-q").exits(0).prints(other + "\n")
	u.run("exec", "--space", id, "--", "true").exits(125, id)
}

func TestCpBehavesLikeCpInBothDirections(t *testing.T) {
	u := newUser(t)
	u.serve()
	id := u.run("create").line()
	const odd = "-表 #1+50%?.txt"
	u.write(odd, "\xff\x00")
	u.write("src/sub/b", "B")
	for _, pair := range [][2]string{
		{"./" + odd, ""}, {"./" + odd, "renamed"}, {"src", "new"},
		{"src", "new"}, {"src/.", "."}, {"src/sub/b", "made/"},
	} {
		u.run("cp", pair[0], id+":"+pair[1]).exits(0)
	}
	u.feed("piped", "cp", "-", id+":~/p").exits(0)
	u.run("exec", "--space", id, "--", "sh", "-c", "find . -type f | LC_ALL=C sort | xargs -d '\n'").exits(0).
		prints("./" + odd + " ./made/b ./new/src/sub/b ./new/sub/b ./renamed ./sub/b\n")

	for _, pair := range [][2]string{
		{"sub", "got"}, {"sub", "got"}, {odd, "got"}, {"renamed", "file"}, {"", "all"}, {"made/.", "got/sub"},
	} {
		u.run("cp", id+":"+pair[0], pair[1]).exits(0)
	}
	for name, want := range map[string]string{
		"got/b": "B", "got/sub/b": "B", "got/" + odd: "\xff\x00", "file": "\xff\x00", "all/made/b": "B",
	} {
		u.wantFile(name, want)
	}
	u.run("cp", id+":~/p", "-").exits(0).prints("piped")
	u.run("cp", id+":nope", "file").exits(1, "nope")
	u.wantFile("file", "\xff\x00")
	u.run("cp", id+":../etc/passwd", "-").exits(0)
	u.run("cp", "a", "b").exits(2, "exactly one")
}

func TestTextFromASpaceCannotControlTheTerminal(t *testing.T) {
	u := newUser(t)
	u.serve()
	id := u.run("create", "a\u202eb").line()
	copied := u.run("exec", "--space", id, "--out", "out", "--", "ln", "-s", "/\x1b]0;title\a", "\x1b[2J\nfake").
		exits(0, `\x1b[2J\nfake`)
	shown := copied.stderr + u.run("ls").line()
	if strings.ContainsAny(shown, "\x1b\a\u202e") || !strings.Contains(shown, `a\u202eb`) {
		t.Errorf("got %q", shown)
	}
}

func TestAKeySeesItsOwnSpacesUntilItIsRevoked(t *testing.T) {
	u := newUser(t)
	u.serve()
	admins := u.run("create").line()
	key := u.run("keys", "create", "ci").line()
	ci := u.with("AGENT_SPACES_API_KEY=" + key)
	own := ci.run("create").line()
	ci.run("ls", "-q").exits(0).prints(own + "\n")
	ci.run("rm", admins).exits(1, "not found")

	u.run("keys", "create", "ci").exits(1, "exists")
	list := u.run("keys", "ls").line() + u.run("keys", "ls", "--json").line()
	if !strings.Contains(list, `"name":"ci"`) || strings.Contains(list, key) {
		t.Errorf("got %s", list)
	}
	u.run("keys", "revoke", "ci").exits(0)
	u.run("keys", "revoke", "ci").exits(1, "no live key")
	ci.run("ls").exits(1, "revoked")
}

func TestDotenvFindsAServerButRedirectsNoOtherKey(t *testing.T) {
	u := newUser(t)
	server := u.serve()
	theirs := httptest.NewServer(
		http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a key was redirected") }))
	defer theirs.Close()
	u.write(".env", "AGENT_SPACES_BASE_URL="+theirs.URL)
	u.run("ls").exits(1, "no API key")
	u.with("AGENT_SPACES_API_KEY="+server.AdminKey).run("ls").exits(0, "ignoring AGENT_SPACES_BASE_URL")

	u.write(".env", "AGENT_SPACES_BASE_URL="+server.URL+"\nAGENT_SPACES_API_KEY="+server.AdminKey)
	u.run("ls", "--data-dir", t.TempDir()).exits(0)
}
