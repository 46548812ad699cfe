package cli_test

import (
	"strings"
	"testing"
)

func TestSnapshotsForksAndPausesFromTheCommandLine(t *testing.T) {
	u := newUser(t)
	u.serve()
	id := u.run("create").exits(0).line()
	u.run("exec", "--space", id, "--", "sh", "-c", "echo kept > a").exits(0)
	u.run("snapshot", id, "prepared").exits(0).prints("prepared\n")
	u.run("snapshot", id, "prepared").exits(1, "exists")
	u.run("pause", "--keep-processes", id).exits(0)
	if listed := u.run("ls").exits(0).stdout; !strings.Contains(listed, "paused (frozen)") {
		t.Errorf("ls printed %q", listed)
	}
	u.run("pause", id).exits(0)
	fork := u.run("fork", id, "--name", "copy").exits(0).line()
	u.run("ls", "-q", "--status", "paused").exits(0).prints(id + "\n")
	u.run("exec", "--space", fork, "--", "cat", "a").exits(0).prints("kept\n")
	for _, place := range []string{"--remote", "--remote=false"} {
		u.run("exec", place, "--image", "prepared", "--", "cat", "a").exits(0).prints("kept\n")
	}
}

func TestAContextIsForkedFromTheCommandLine(t *testing.T) {
	u := newUser(t)
	u.serve()
	id := u.run("create").exits(0).line()
	u.write("first.json", `{"operations": [{"type": "code", "code": "x = 1"}]}`)
	u.write("second.json", `{"operations": [{"type": "code", "context": "try", "code": "assert x == 1"}]}`)
	u.run("run", "--space", id, "first.json").exits(0)
	u.run("fork", id, "--context", "default").exits(2, "--name")
	u.run("fork", id, "--context", "default", "--name", "try", "--ttl", "1h").exits(2, "ttl")
	u.run("fork", id, "--context", "default", "--name", "try").exits(0).prints("try\n")
	u.run("run", "--space", id, "second.json").exits(0)
}

func TestMountsAreLocalAndVolumesComeFromTheConfiguration(t *testing.T) {
	u := newUser(t)
	u.write("etc/data/a", "given\n")
	u.write("etc/c.yaml", "volumes: {sets: {path: data, readOnly: true}}")
	u.write("etc/absent.yaml", "volumes: {sets: {path: nowhere}}")
	u.run("exec", "--mount", "etc/data:in:ro", "--", "sh", "-c", "cat in/a; touch in/b").
		exits(1, "Read-only").prints("given\n")
	u.run("exec", "--mount", "nowhere:/in", "--", "true").exits(125, "nowhere")
	u.run("exec", "--mount", "etc", "--", "true").exits(125, "SRC:DST")
	u.run("exec", "--mount", "etc:/proc", "--", "true").exits(125, "--mount", "would cover")
	u.run("serve", "--listen", "0", "--config", "etc/absent.yaml").exits(1, "volumes.sets.path")
	u.run("serve", "--listen", "0", "--image", "absent").exits(2, "absent")
	u.serve("--config", "etc/c.yaml")
	u.run("exec", "--remote", "--mount", "etc:/in", "--", "true").exits(125, "local spaces only")
	u.run("create", "--mount", "etc:/in").exits(2, "local spaces only")
	for _, place := range []string{"--remote", "--config=etc/c.yaml"} {
		u.run("exec", place, "--volume", "sets:rw", "--", "sh", "-c", "cat /mnt/sets/a; touch /mnt/sets/b").
			exits(1, "Read-only").prints("given\n")
	}
}
