package sandboxtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/agent-spaces/spaces/protocol"
)

func create(path, content string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpCreateFile, Path: path, Content: content}
}

func overwrite(path, content string) protocol.Operation {
	operation := create(path, content)
	operation.Overwrite = true
	return operation
}

func read(path string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpReadFile, Path: path}
}

func remove(path string) protocol.Operation {
	return protocol.Operation{Type: protocol.OpDeleteFile, Path: path}
}

func edit(path string, edits ...protocol.Edit) protocol.Operation {
	return protocol.Operation{Type: protocol.OpEditFile, Path: path, Edits: edits}
}

func (s *suite) files(t *testing.T) {
	s.searchAndEdit(t)
	shared := s.newSpace(t, plain)
	shared.step("ANewSpaceIsEmpty", func(s subject) { s.expect("ls -A; ls -A /tmp; ls -A /dev/shm", "") })
	shared.stepInEmptyWorkspace("BytesAreTheSameByEveryRoute", sameBytes)
	shared.stepInEmptyWorkspace("AnyNameWorks", func(s subject) {
		for _, name := range []string{"-表 #1+50%?.txt", "line\nbreak", `back\slash`, strings.Repeat("n", 255)} {
			s.succeed(create(name, name))
			listing, err := s.space().Files().List(s.Context(), "", false)
			must(s, err)
			if len(listing.Files) != 1 || listing.Files[0].Name != name ||
				s.succeed(read(name)).Content != name || s.output("printf %s *") != name {
				s.Errorf("%q: listed %+v", name, listing)
			}
			s.succeed(remove(name))
			s.expectRefused(read(name), "does not exist")
		}
	})
	shared.stepInEmptyWorkspace("AnArchiveCarriesNamesThatAreNotText", func(s subject) {
		s.output(`mkdir from; echo latin > from/$'caf\xe9'; ln -s $'caf\xe9' from/link`)
		var archive bytes.Buffer
		must(s, s.space().Files().ReadArchive(s.Context(), "from", &archive))
		_, err := s.space().Files().WriteArchive(s.Context(), "to", &archive)
		must(s, err)
		s.expect(`cat to/$'caf\xe9' to/link`, "latin\nlatin")
	})
	smallFiles := 1100 // more than a batch holds
	if s.backend.Traits().OwnKernel {
		smallFiles = 20 // each is slow there, and the large files still fill a batch
	}
	shared.stepInEmptyWorkspace("ATreeIsTheSameAfterAnArchive", func(s subject) { sameTree(s, smallFiles) })
	shared.stepInEmptyWorkspace("AnArchiveFollowsTheLinksThatWereThere", archiveThroughLinks)
	shared.stepInEmptyWorkspace("AnArchiveStopsAtTheEntryThatFails", archiveStopsAtAFailure)
	shared.stepInEmptyWorkspace("AnArchiveThatBreaksOffKeepsItsWholeEntries", archiveBreaksOff)
	shared.stepInEmptyWorkspace("PathsReachTheWorkspaceTmpAndHome", func(s subject) {
		for _, path := range []string{"a/b/relative", "/workspace/absolute", "/tmp/x/temporary", "~/.config/home"} {
			s.succeed(create(path, "1"))
		}
		s.expect("for f in a/b/relative absolute /tmp/x/temporary ~/.config/home; do echo 2 >> $f; cat $f; done",
			"12\n12\n12\n12")
	})
	shared.stepInEmptyWorkspace("PathsReachAllThatTheUserCan", anyPath)
	shared.stepInEmptyWorkspace("AWriteNeedsTheRightsThatAShellsWould", writeRights)
	shared.stepInEmptyWorkspace("FailuresHaveAReason", failureReasons)
	shared.stepInEmptyWorkspace("StatAndMkdirSayWhatIsThere", statAndMkdir)
	shared.stepInEmptyWorkspace("AMoveCrossesFilesystemsAndLosesNothing", moves)
	shared.stepInEmptyWorkspace("AWatchSeesEachChange", watchSeesChanges)
	shared.stepInEmptyWorkspace("ARecursiveWatchFollowsItsDirectories", watchFollowsDirectories)
	shared.stepInEmptyWorkspace("WatchesAreBounded", watchesAreBounded)
	s.test(t, "ThePolicyBindsMovesAndWatches", plain, policyBindsNewCalls)
	s.workdir(t)
	shared.stepInEmptyWorkspace("WritesKeepTheModeAndNeedLeaveToReplace", func(s subject) {
		s.output("echo old > run.sh; chmod 751 run.sh")
		s.expectRefused(create("run.sh", "new"), "overwrite")
		s.expect("cat run.sh", "old")
		s.succeed(overwrite("run.sh", "new"))
		s.succeed(edit("run.sh", protocol.Edit{OldContent: "new", NewContent: "newer"}))
		s.expect("stat -c '%a %U' run.sh; cat run.sh", "751 agent\nnewer")
	})
	shared.stepInEmptyWorkspace("AWriteThatIsCutOffChangesNothing", func(s subject) {
		s.succeed(create("kept", "whole"))
		cut := errors.New("cut off")
		content := io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), iotest.ErrReader(cut))
		if _, err := s.space().Files().Write(s.Context(), "kept", content); !errors.Is(err, cut) {
			s.Fatalf("got %v", err)
		}
		eventually(s, "the partial file is gone", func() bool { return s.output("ls -A; cat kept") == "kept\nwhole" })
	})
	shared.stepInEmptyWorkspace("EditsAreLiteralAndAllOrNothing", func(s subject) {
		s.succeed(create("f", "a.c abc abc"))
		s.expectRefused(edit("f", protocol.Edit{OldContent: "a.c", NewContent: "x"},
			protocol.Edit{OldContent: "abc", NewContent: "y"}), "2 times")
		s.expect("cat f", "a.c abc abc")
		s.succeed(edit("f", protocol.Edit{OldContent: "a.c", NewContent: "$1"}, protocol.Edit{
			OldContent: "abc", NewContent: "y", ReplaceAll: true,
		}))
		s.expect("cat f", "$1 y y")
	})
	shared.stepInEmptyWorkspace("LinksInsideAreFollowedAndDeletedAlone", func(s subject) {
		s.output("mkdir /tmp/real; echo old > /tmp/real/f; ln -s /tmp/real dir; ln -s dir/f link")
		s.succeed(overwrite("link", "new"))
		s.expect("readlink link; cat /tmp/real/f", "dir/f\nnew")
		s.succeed(remove("dir"))
		s.expect("ls; cat /tmp/real/f", "link\nnew")
	})
	shared.stepInEmptyWorkspace("WhatIsNotATextFileGetsAClearError", func(s subject) {
		s.output(
			`mkdir -p dir/sub; mkfifo fifo; ln -s loop loop; printf '\377' > binary; echo x > locked; chmod 0 locked`)
		s.expectRefused(read("dir"), "directory")
		s.expectRefused(read("fifo"), "regular")
		s.expectRefused(read("loop"), "symbolic links")
		s.expectRefused(read("binary"), "base64")
		s.expectRefused(read("locked"), "permission")
		s.expectRefused(overwrite("dir", "x"), "directory")
		s.expectRefused(create("binary/child", "x"), "directory")
		s.expectRefused(remove("dir"), "not empty")
		s.expectRefused(remove("missing"), "missing")
	})
}

func sameBytes(s subject) {
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	noise := make([]byte, 50<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise)

	for _, content := range [][]byte{{}, every, noise[:200<<10], noise} {
		same := func(route, path string) {
			s.expect("sha256sum < "+path, fmt.Sprintf("%x  -", sha256.Sum256(content)))
			reader, size, err := s.space().Files().Open(s.Context(), path)
			must(s, err)
			defer reader.Close()
			got, err := io.ReadAll(reader)
			if err != nil || size != int64(len(content)) || !bytes.Equal(got, content) {
				s.Errorf("%d bytes by %s: read %d of %d, %v", len(content), route, len(got), size, err)
			}
		}
		_, err := s.space().Files().Write(s.Context(), "from/f", bytes.NewReader(content))
		must(s, err)
		same("stream", "from/f")

		var archive bytes.Buffer
		must(s, s.space().Files().ReadArchive(s.Context(), "from", &archive))
		_, err = s.space().Files().WriteArchive(s.Context(), "to", &archive)
		must(s, err)
		same("archive", "to/f")

		reading := read("from/f")
		reading.Encoding = protocol.Base64
		if len(content) > protocol.MaxMessageBytes {
			s.expectRefused(reading, "application/octet-stream")
			continue
		}
		writing := overwrite("inline", s.succeed(reading).Content)
		writing.Encoding = protocol.Base64
		s.succeed(writing)
		if writing.Content != base64.StdEncoding.EncodeToString(content) {
			s.Errorf("%d bytes: readFile gave others", len(content))
		}
		same("operation", "inline")
	}
}
