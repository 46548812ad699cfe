package mockguest

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func listed(info wire.FileInfo) frame { return data(string(wire.Entry{FileInfo: info}.Append(nil))) }

func inline(name string, size int64, content string) frame {
	return data(string(wire.Entry{
		FileInfo: wire.FileInfo{Path: name, Size: size}, Inline: true, Content: []byte(content),
	}.Append(nil)))
}

func TestABadEntryEndsADownloadAndTheGuest(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		for name, reply := range map[string]answer{
			"a name outside":   says(inline("../etc", 1, "a"), done),
			"an absolute name": says(inline("/etc", 1, "a"), done),
			"no name":          says(inline("", 1, "a"), done),
			"a NUL in a name":  says(listed(wire.FileInfo{Path: "a\x00b", Mode: fs.ModeDir}), done),
			"a NUL in a link": says(listed(wire.FileInfo{Path: "link", Mode: fs.ModeSymlink, Target: "a\x00b"}),
				done),
			"a long name": says(inline(strings.Repeat("a", wire.MaxPath+1), 0, ""), done),
			"a long link": says(listed(wire.FileInfo{
				Path: "link", Mode: fs.ModeSymlink, Target: strings.Repeat("a", wire.MaxPath+1),
			}), done),
			"a negative size":    says(inline("file", -1, ""), done),
			"a huge inline file": repeats(0, inline("file", 1<<40, ""), data("a")),
			"an impossible time": says(listed(wire.FileInfo{Path: "dir", Mode: fs.ModeDir, ModTime: farFuture}),
				done),
			"less than the size":    says(inline("file", 2, "a"), done),
			"more than the size":    says(inline("file", 1, "ab"), done),
			"no result":             says(inline("file", 1, "a")),
			"a drip of entries":     repeats(time.Minute, inline("file", 1, "a")),
			"a drip of a file":      repeats(time.Minute, inline("file", wire.MaxInline, ""), data("a")),
			"a drip that is denied": repeats(time.Minute, inline("a.secret", 1, "a")),
		} {
			id := f.create(answering(on(wire.List, reply)))
			err := f.try(name, func(ctx context.Context) (any, error) {
				return nil, f.space(id).Files().ReadArchive(ctx, ".", io.Discard)
			})
			if codeOf(err) != protocol.CodeUnavailable {
				t.Errorf("%s: got %v", name, err)
			}
			f.destroy(id)
		}
	})
}

func TestContentThatThePolicyWithholdsStopsAtTheHost(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		id := f.create(answering(on(wire.List, says(inline("a.secret", 6, "hidden"), inline("b", 5, "shown"), done))))
		var archive strings.Builder
		err := f.space(id).Files().ReadArchive(f.t.Context(), ".", &archive)
		if codeOf(err) != protocol.CodePolicyDenied || strings.Contains(archive.String(), "hidden") ||
			!strings.Contains(archive.String(), "shown") {
			t.Errorf("got %q, %v", strings.ReplaceAll(archive.String(), "\x00", ""), err)
		}
	})
}

// archiveOf holds count files of that size.
func (f *fixture) archiveOf(count, size int) io.Reader {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for i := range count {
		must(f.t, writer.WriteHeader(&tar.Header{Name: strconv.Itoa(i), Size: int64(size)}))
		must(f.t, errOf(writer.Write(make([]byte, size))))
	}
	must(f.t, writer.Close())
	return &archive
}

func TestAGuestCannotClaimMoreEntriesThanItWasSent(t *testing.T) {
	simulate(t, space.Options{}, func(f *fixture) {
		id := f.create(answering(on(wire.Unpack, says(result("3")))))
		_, err := f.space(id).Files().WriteArchive(f.t.Context(), ".", f.archiveOf(2, 1))
		if codeOf(err) != protocol.CodeUnavailable {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnUploadTakesFewCallsAndLittleResending(t *testing.T) {
	const files = 1000
	simulate(t, space.Options{}, func(f *fixture) {
		for _, c := range []struct {
			name               string
			stores             bool
			maxCalls, maxSends int64
		}{{"stores all", true, 5, files}, {"stops at each entry", false, 3*files + 5, 2 * files}} {
			var calls, sends atomic.Int64
			unpack := on(wire.Unpack, func(_ wire.Request, stream *wire.Stream, _ *yamux.Session) {
				stored := 0
				for entries := wire.NewEntryReader(stream.Reader()); errOf(entries.Next()) == nil; sends.Add(1) {
					if c.stores {
						stored++
					}
				}
				_ = stream.Reply(stored, nil)
			})
			id := f.create(answering(func(request wire.Request, stream *wire.Stream, session *yamux.Session) {
				if request.File != nil {
					calls.Add(1)
				}
				unpack(request, stream, session)
			}))
			written, err := f.space(id).Files().WriteArchive(f.t.Context(), ".", f.archiveOf(files, 1))
			if err != nil || written != files || calls.Load() > c.maxCalls || sends.Load() > c.maxSends {
				t.Errorf("a guest that %s: wrote %d bytes with %d calls and %d entries sent, %v",
					c.name, written, calls.Load(), sends.Load(), err)
			}
		}
	})
}
