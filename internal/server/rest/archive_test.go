package rest_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

// checkPartialArchives downloads a directory that fits the server's buffer, and one that does not.
func (u user) checkPartialArchives(space string) {
	u.expect(200, "PATCH "+space, `{"policyOverrides":{"filesystem":{"blockedPaths":["*.pem"]}}}`)
	for _, size := range []int{1, 300_000} {
		u.expect(201, "POST "+space+"/runs", message(shell(fmt.Sprintf("yes | head -c %d >a; touch z.pem", size))))
		wantOmission := func(how string, err error) {
			u.Helper()
			failure, ok := errors.AsType[*protocol.Error](err)
			if !ok || failure.Code != protocol.CodePolicyDenied || fmt.Sprint(failure.Details["paths"]) != "[z.pem]" {
				u.Errorf("%s, with %d bytes: got %v", how, size, err)
			}
		}
		response := u.open("GET "+space+"/files/", "", "Accept", archive)
		body, err := io.ReadAll(response.Body)
		var failure protocol.Error
		end := bytes.LastIndexByte(body, 0) + 1
		expecttest.Must(u.T, err, response.Body.Close(), json.Unmarshal(body[end:], &failure))
		wantOmission("after the end marker", &failure)
		if got := response.Trailer.Get("X-Omitted"); got != "1" {
			u.Errorf("with %d bytes, the trailer is %q", size, got)
		}

		file := filepath.Join(u.TempDir(), "a.tar")
		expecttest.Must(u.T, os.WriteFile(file, body, 0o600))
		for _, script := range []string{
			`tar -tf "$0"`, `cat "$0" | tar -t`,
			`python3 -c 'import sys, tarfile; print(*tarfile.open(sys.argv[1]).getnames())' "$0"`,
		} {
			names, err := exec.CommandContext(u.Context(), "sh", "-c", script, file).CombinedOutput()
			if err != nil || string(names) != "a\n" {
				u.Errorf("%s, with %d bytes: %v: %s", script, size, err, names)
			}
		}

		download := func() io.Reader {
			reader, err := u.sdk().ReadTar(u.Context(), path.Base(space), "")
			expecttest.Must(u.T, err)
			u.Cleanup(func() { _ = reader.Close() })
			return reader
		}
		copied, err := io.ReadAll(download())
		wantOmission("the Go SDK", err)
		if !bytes.Equal(copied, body[:end]) {
			u.Errorf("the Go SDK gave %d of %d bytes", len(copied), end)
		}
		entries := tar.NewReader(download())
		_, err = entries.Next()
		expecttest.Must(u.T, err)
		_, err = entries.Next()
		wantOmission("a tar.Reader", err)
	}
}

func TestAnArchiveThatLacksEntriesIsWellFormedAndNamesThem(t *testing.T) {
	u := start(t)
	u.checkPartialArchives(u.newSpace())
}

func TestAReplicaPassesOnWhatAnArchiveLacks(t *testing.T) {
	a, b := startTwo(t)
	b.checkPartialArchives(a.newSpace())
}
