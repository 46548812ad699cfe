package sandboxtest

import (
	"context"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func (s subject) wantReason(err error, reason protocol.FileReason) {
	s.Helper()
	if protocol.ReasonOf(err) != reason {
		s.Errorf("got %v, want %s", err, reason)
	}
}

func statAndMkdir(s subject) {
	files := s.space().Files()
	s.output("printf abc > f; chmod 640 f; ln -s f link; ln -s nowhere dangling; mkfifo -m 600 fifo")
	for _, created := range []bool{true, false} {
		if made, err := files.Mkdir(s.Context(), "a/b"); err != nil || made.Created != created {
			s.Errorf("got %+v, %v", made, err)
		}
	}
	for _, want := range []protocol.FileEntry{
		{Name: "f", Path: "f", Type: protocol.TypeFile, Size: 3, Mode: 0o640},
		{Name: "link", Path: "link", Type: protocol.TypeFile, Size: 3, Mode: 0o640, Target: "f"},
		{Name: "dangling", Path: "dangling", Type: protocol.TypeSymlink, Size: 7, Mode: 0o777, Target: "nowhere"},
		{Name: "fifo", Path: "fifo", Type: protocol.TypeOther, Mode: 0o600},
		{Name: "b", Path: "/workspace/a/b", Type: protocol.TypeDirectory, Mode: 0o755},
	} {
		got, err := files.Describe(s.Context(), want.Path)
		want.ModifiedAt = got.ModifiedAt
		if err != nil || got != (protocol.FileStat{FileEntry: want, Owner: "agent", Group: "agent"}) {
			s.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	_, err := files.Describe(s.Context(), "missing")
	s.wantReason(err, protocol.ReasonNotFound)
	_, err = files.Mkdir(s.Context(), "f")
	s.wantReason(err, protocol.ReasonExists)
	_, err = files.Mkdir(s.Context(), "f/d")
	s.wantReason(err, protocol.ReasonNotDirectory)
}

func (s subject) move(from, to string) error {
	return s.space().Files().Move(s.Context(), protocol.Move{Source: from, Target: to})
}

func moves(s subject) {
	s.output(`mkdir -p tree/{d/e,empty}; seq 50000 > tree/d/e/f; chmod 751 tree/d/e/f; chmod 1750 tree/d
		ln -s d/e tree/link; touch -d @1500000000 tree/d/e/f; echo 1 > one; echo 2 > two`)
	const describe = `; find . -type f -printf '%p %m %T@\n' -exec cksum {} \; -o -printf '%p %y %m %l\n' | sort`
	want, at := strings.TrimSpace(s.output("cd tree"+describe)), "tree"
	for _, to := range []string{"new/parent/tree", "/dev/shm/tree", "/tmp/moved/tree", "tree"} {
		must(s, s.move(at, to))
		s.expect("test ! -e "+at+" && cd "+to+describe, want)
		at = to
	}
	s.wantReason(s.move("one", "two"), protocol.ReasonExists)
	s.wantReason(s.move("missing", "three"), protocol.ReasonNotFound)
	s.wantReason(s.move("one", "into/"), protocol.ReasonNotDirectory)
	s.expectError(s.move("tree", "tree/d/inside"), protocol.CodeValidation, "inside")
	s.expectError(s.move("/workspace", "/tmp/all"), protocol.CodeValidation, "cannot be moved")
	s.expectError(s.move("one", "/usr/one"), protocol.CodeForbidden, "/usr/one")
	s.expectError(s.move("/etc/passwd", "passwd"), protocol.CodeForbidden, "/etc/passwd")
	must(s, s.space().Files().Move(s.Context(), protocol.Move{Source: "one", Target: "two", Overwrite: true}))
	must(s, s.move("tree/link", "link"))
	s.expect("cat two; readlink link; ls", "1\nd/e\nlink\nnew\ntree\ntwo")

	s.output("mkfifo tree/z; chmod 555 tree/d/e")
	defer s.output("chmod 755 tree/d/e")
	s.expectError(s.move("tree", "/dev/shm/tree"), protocol.CodeValidation, "tree/z")
	s.expect("ls -A /dev/shm; wc -l < tree/d/e/f", "50000")
}

// A watcher has the changes of a watch as "type path", and then how it ended.
type watcher struct {
	subject
	changes chan string
}

func (s subject) watch(dir string, recursive bool) watcher {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), waitTimeout)
	s.Cleanup(cancel)
	watch, err := s.space().Files().Watch(ctx, dir, recursive)
	must(s, err)
	w := watcher{s, make(chan string, 1000)}
	text := func(change protocol.FileChange) string {
		if change.IsDirectory {
			change.Path += "/"
		}
		return string(change.Type) + " " + change.Path
	}
	go func() {
		defer close(w.changes)
		defer watch.Close()
		last, err := watch.Follow(func(change protocol.FileChange) error {
			w.changes <- text(change)
			return nil
		})
		if err != nil {
			w.changes <- string(protocol.CodeOf(err))
		} else {
			w.changes <- "end " + text(last)
		}
	}()
	return w
}

// sees wants these changes next, in order. It passes over repeats, and over writes that are not asked for, of
// which kernels report different numbers.
func (w watcher) sees(want ...string) {
	w.Helper()
	for i := 0; i < len(want); {
		switch got := <-w.changes; {
		case got == want[i]:
			i++
		case !slices.Contains(want[:i], got) && (!strings.HasPrefix(got, "write ") || strings.Contains(got, "secret")):
			w.Fatalf("got %q, want %q", got, want[i:])
		}
	}
}

func watchSeesChanges(s subject) {
	s.output("mkdir -p d/sub; touch file")
	w := s.watch("d", false)
	s.output("echo x > d/sub/unseen; echo x > d/f; chmod 600 d/f; mv d/f d/g; rm d/g; mkdir d/new")
	w.sees("create d/f", "write d/f", "chmod d/f", "rename d/f", "create d/g", "remove d/g", "create d/new/")
	s.succeed(create("d/call", "1"))
	s.succeed(overwrite("d/call", "2"))
	s.succeed(remove("d/call"))
	w.sees("create d/call", "write d/call", "remove d/call")
	s.output("mkdir 'd/#1'; rmdir 'd/#1'") // as the kernel calls a file that has no name yet
	w.sees("create d/#1/", "remove d/#1/")
	s.output("rmdir d/new; rm -r d")
	w.sees("remove d/new/", "remove d/sub/", "end remove d/")

	_, err := s.space().Files().Watch(s.Context(), "file", false)
	s.wantReason(err, protocol.ReasonNotDirectory)
	_, err = s.space().Files().Watch(s.Context(), "/proc/1", false)
	s.wantReason(err, protocol.ReasonPermissionDenied)
}

func watchFollowsDirectories(s subject) {
	s.output("mkdir -p top/old outside/deep; : > outside/deep/f; ln -s ../outside top/link")
	w := s.watch("/workspace/top", true)
	const top = " /workspace/top/"
	s.output(": > outside/unseen; rm outside/unseen; : > top/old/f; mkdir -p top/a/b; : > top/a/b/f")
	w.sees("create"+top+"old/f", "create"+top+"a/", "create"+top+"a/b/", "create"+top+"a/b/f")
	s.output("mv outside top/in")
	for got := range w.changes { // past what both an event and a look into the new directory reported
		if got == "create"+top+"in/" {
			break
		}
	}
	w.sees("create"+top+"in/deep/", "create"+top+"in/deep/f")
	s.output("mv top/in top/renamed")
	w.sees("rename"+top+"in/", "create"+top+"renamed/", "create"+top+"renamed/deep/", "create"+top+"renamed/deep/f")
	s.output("rm top/renamed/deep/f; mv top/renamed outside; : > outside/deep/unseen; mv top gone")
	w.sees("remove"+top+"renamed/deep/f", "rename"+top+"renamed/", "end rename"+top)
}

func watchesAreBounded(s subject) {
	var open []*space.Watch
	start := func() bool {
		watch, err := s.space().Files().Watch(s.Context(), ".", false)
		if err == nil {
			open = append(open, watch)
		}
		return err == nil
	}
	for range wire.MaxWatches {
		eventually(s, "a watch starts", start) // those of earlier tests may still be ending
	}
	_, err := s.space().Files().Watch(s.Context(), ".", false)
	s.expectError(err, protocol.CodeConflict, "limit of 16 watches")
	open[0].Close()
	eventually(s, "a watch that ended has made room", start)
}

func policyBindsNewCalls(s subject) {
	s.output("mkdir -p d/sub hidden/shut open; touch f d/sub/secret.key open/g; chmod 0 hidden/shut; ln -s d link")
	w := s.watch("link", true)
	update := protocol.SpaceUpdate{}
	update.PolicyOverrides.Filesystem.BlockedPaths = []string{"*.key", "d/secret", "public/g"}
	_, err := s.space().Update(s.Context(), update)
	must(s, err)
	s.output(": > d/secret2.key; mkdir d/secret; : > d/secret/f; : > d/seen")
	w.sees("create link/seen")

	files := s.space().Files()
	_, statErr := files.Describe(s.Context(), "d/sub/secret.key")
	_, mkdirErr := files.Mkdir(s.Context(), "link/secret/new")
	_, watchErr := files.Watch(s.Context(), "link/secret", false)
	for _, err := range []error{
		statErr, mkdirErr, watchErr, s.move("d/sub/secret.key", "plain"), s.move("f", "f.key"),
		s.move("f", "link/secret/new"), s.move("d/sub", "elsewhere"), s.move("d", "elsewhere"), s.move("open", "public"),
	} {
		wantCode(s, err, protocol.CodePolicyDenied)
	}
	s.expectError(s.move("hidden", "elsewhere"), protocol.CodeForbidden, "hidden/shut")
	must(s, s.move("link", "other"))
	s.expect("ls", "d\nf\nhidden\nopen\nother")
	s.pause()
	w.sees(string(protocol.CodeConflict))
}
