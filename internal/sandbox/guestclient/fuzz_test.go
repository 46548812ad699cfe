package guestclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
	"github.com/agent-spaces/spaces/internal/wire"
)

var errImpossible = errors.New("the client passed on an impossible value")

func unless(possible bool, err error) error {
	if err == nil && !possible {
		return errImpossible
	}
	return err
}

func sendable(at time.Time) bool {
	_, err := json.Marshal(at.UTC())
	return err == nil
}

func possibleExit(exit *wire.Exit) bool {
	return exit == nil || exit.Code >= 0 && exit.Code < 256 && exit.Duration >= 0
}

// checkedCalls make a call, and check what the client promises of its result.
var checkedCalls = []func(context.Context, *Client) error{
	func(ctx context.Context, c *Client) error {
		exit, err := c.Exec(ctx, Command{Script: "true", Stdout: io.Discard})
		return unless(possibleExit(&exit), err)
	},
	func(ctx context.Context, c *Client) error {
		return c.List(ctx, wire.Tmp, ListOptions{Recursive: true, Inline: true}, func(e wire.Entry) error {
			whole := !e.Inline || int64(len(e.Content)) == e.Size
			return unless(strings.HasPrefix(path.Join("/dir", e.Path), "/dir/") &&
				!strings.ContainsRune(e.Path+e.Target, 0) && e.Size >= 0 && whole && sendable(e.ModTime), nil)
		})
	},
	func(ctx context.Context, c *Client) error {
		content, info, err := c.Read(ctx, wire.Tmp)
		if err != nil {
			return err
		}
		defer content.Close()
		size, err := io.Copy(io.Discard, content)
		return unless(size == info.Size, err)
	},
	func(ctx context.Context, c *Client) error {
		var offset int64
		read := wire.ProcessCall{ID: "id", Follow: true}
		info, err := c.ReadProcess(ctx, read, func(data []byte, dropped int64) error {
			offset += dropped + int64(len(data))
			return unless(dropped >= 0 && offset > 0, nil)
		})
		return unless(info.Exit != nil && possibleExit(info.Exit) && info.Printed >= 0 && sendable(info.Started), err)
	},
	func(ctx context.Context, c *Client) error {
		kernels, err := c.Kernels(ctx)
		return unless(len(kernels) == 0 || len(kernels) <= wire.MaxKernels && sendable(kernels[0].StartedAt), err)
	},
	func(ctx context.Context, c *Client) error {
		end, err := c.RunCell(ctx, wire.Cell{Timeout: time.Hour}, CellOutput{
			Stdout: io.Discard, Stderr: io.Discard, Results: io.Discard,
		})
		return unless(end.Duration >= 0, err)
	},
	func(ctx context.Context, c *Client) error {
		usage, err := c.Usage(ctx)
		return unless(usage.Memory >= 0 && len(usage.Ports) <= wire.MaxPorts &&
			(len(usage.Ports) == 0 || usage.Ports[0] > 0), err)
	},
	func(ctx context.Context, c *Client) error {
		watch, err := c.Watch(ctx, wire.Tmp, true)
		if err != nil {
			return err
		}
		defer watch.Close()
		last, err := watch.Follow(func(change wire.Change) error {
			return unless(strings.HasPrefix(path.Join("/dir", string(change.Path)), "/dir/") && change.Type != "", nil)
		})
		return unless(path.IsAbs(watch.Path) && last.Path == nil, err)
	},
}

// callAgainst makes a call of a guest that sends reply once the call is open, and then hangs up.
func callAgainst(t *testing.T, which byte, reply []byte) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	client, err := NewClient(ours)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	go func() {
		defer theirs.Close()
		opening := make([]byte, 2*muxHeaderSize)
		_, _ = io.ReadFull(theirs, opening)
		_, _ = io.CopyN(io.Discard, theirs, int64(binary.BigEndian.Uint32(opening[2*muxHeaderSize-4:])))
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		_, _ = theirs.Write(reply)
	}()
	err = checkedCalls[int(which)%len(checkedCalls)](t.Context(), client)
	declined, ok := errors.AsType[*wire.Error](err)
	if err != nil && !errors.Is(err, ErrGone) && (!ok || declined.Message == "") {
		t.Fatalf("got the error %q", err)
	}
}

// muxed puts lines, each a kind and a payload, on the host's first stream.
func muxed(lines []byte) []byte {
	var frames []byte
	for line := range bytes.SplitSeq(lines, []byte("\n")) {
		if len(line) > 0 {
			frames = append(binary.BigEndian.AppendUint32(append(frames, line[0]-'0'), uint32(len(line)-1)),
				line[1:]...)
		}
	}
	return append(binary.BigEndian.AppendUint32([]byte{0, muxData, 0, 2, 0, 0, 0, 1}, uint32(len(frames))), frames...)
}

// soundReplies begin with the index of their call.
var soundReplies = []string{
	"\x00" + "2out\n3err\n" + `6{"Code":254,"Duration":5}`,
	"\x01" + "2" + string(wire.Entry{
		FileInfo: wire.FileInfo{Path: "a/b", Target: "b", Size: 1}, Inline: true, Content: []byte("c"),
	}.Append(nil)) + "\n6null",
	"\x02" + `5[{"Size":3},{}]` + "\n2ab\n2c",
	"\x03" + "59007199254740990\n2a\n" + `6{"Started":"9999-12-31T23:59:59Z","Printed":1,"Exit":{"Code":1}}`,
	"\x04" + `6[{"Context":"a","StartedAt":"9999-12-31T22:59:59-01:00"}]`,
	"\x05" + "5\n2a\n5{}\n" + `6{"Kernel":"a","Duration":1,"Exception":{"Name":"E"}}`,
	"\x06" + `6{"Memory":1,"Ports":[80,1]}`,
	"\x07" + `5"L3RtcA=="` + "\n" + `5{"Type":"write","Path":"YS9i"}` + "\n" + `6{"Type":"remove"}`,
	"\x00" + `7{"Reason":"denied","Message":"no"}`,
}

func FuzzAnyReplyIsAResultOrATypedError(f *testing.F) {
	fuzztest.Run(f, 100, soundReplies, func(t *testing.T, input []byte) {
		if len(input) > 0 {
			callAgainst(t, input[0], muxed(input[1:]))
		}
	})
}

func FuzzAnyBytesOnTheConnectionEndTheCall(f *testing.F) {
	const opensAndCloses = "\x00\x01\x00\x01\x00\x00\x00\x02\x00\x00\x00\x00" +
		"\x00\x01\x00\x04\x00\x00\x00\x02\x00\x00\x00\x00"
	var seeds []string
	for _, reply := range soundReplies {
		seeds = append(seeds, reply[:1]+opensAndCloses+string(muxed([]byte(reply[1:]))))
	}
	fuzztest.Run(f, 100, seeds, func(t *testing.T, input []byte) {
		if len(input) > 0 {
			callAgainst(t, input[0], input[1:])
		}
	})
}
