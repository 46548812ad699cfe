package cli_test

import (
	"strings"
	"testing"
)

func TestWatchPrintsWhatHappensInAWorkdir(t *testing.T) {
	u := newUser(t)
	u.serve()
	u.write("src/a", "A")
	id := u.run("create", "--workdir", "/tmp/project", "--copy", "src").line()
	watching := u.start("watch", "-r", id+":src")
	u.eventually("the watch has begun", func() bool { return strings.Contains(u.run("audit", id).stdout, "watchFiles") })
	u.run("exec", "--space", id, "--out", "out", "--", "sh", "-c", "mv src/a b; rmdir /tmp/project/src").exits(0)
	for _, want := range []string{"rename src/a", "remove src/"} {
		if got := strings.TrimSpace(watching.readLine()); got != want {
			t.Errorf("it printed %q, want %q", got, want)
		}
	}
	if code := watching.wait(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
	u.wantFile("out/b", "A")
	u.run("watch", id+":b").exits(2, "directory")
	u.run("cp", "--user", "root", id+":b", "-").exits(2, "sudo")
}
