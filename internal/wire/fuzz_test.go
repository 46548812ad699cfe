package wire

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
)

type buffer struct{ *bytes.Buffer }

func (buffer) Close() error { return nil }

func streamOf(data []byte, maxFrame int) (*Stream, *bytes.Buffer) {
	held := bytes.NewBuffer(slices.Clone(data))
	return NewStream(buffer{held}, maxFrame), held
}

func FuzzFramesAreBoundedAndNeverPassForWholeWhenCut(f *testing.F) {
	const maxFrame = 64
	seeds := []string{
		"\x02\x00\x00\x00\x02ab\x02\x00\x00\x00\x00\x04\x00\x00\x00\x00",
		"\x02\x00\x00\x00\x01a\x06\x00\x00\x00\x02{}", "\x02\xff\xff\xff\xffa",
	}
	fuzztest.Run(f, 300, seeds, func(t *testing.T, input []byte) {
		in, _ := streamOf(input, maxFrame)
		out, resent := streamOf(nil, maxFrame)
		var data []byte
		last := KindData
		for kind, payload, err := in.Receive(); err == nil; kind, payload, err = in.Receive() {
			_ = out.Send(kind, payload) // a buffer takes all
			if last == KindData {
				last = kind
				if kind == KindData {
					data = append(data, payload...)
				}
			}
		}
		if !bytes.HasPrefix(input, resent.Bytes()) || cap(in.received) > maxFrame {
			t.Fatalf("the frames are %q, in a buffer of %d", resent, cap(in.received))
		}
		in, _ = streamOf(input, maxFrame)
		if read, err := io.ReadAll(in.Reader()); !bytes.Equal(read, data) || (err == nil) != (last == KindEnd) {
			t.Fatalf("read %q, %v; want %q before a frame of kind %d", read, err, data, last)
		}
	})
}

func FuzzRequestsSurviveTheWire(f *testing.F) {
	seeds := []string{
		`{"Method":"write","File":[{"Mode":420,"ModTime":"2020-01-02T03:04:05Z"},{"Path":"L/8=","Target":null}]}`,
		`{"Method":"exec","Command":{"ID":1,"Argv":["YQ==",""],"Env":{"A":"b"}},"Modules":{"a":"YQ=="}}`,
		`{"Method":"connect","Target":{"Host":"a.invalid","Port":80},"Process":{"Start":{"Label":"a"},"Data":"AA=="}}`,
	}
	fuzztest.Run(f, 300, seeds, func(t *testing.T, input []byte) {
		pass := func(request any) (got Request, err error) {
			stream, _ := streamOf(nil, MaxRequest)
			if err := stream.SendJSON(KindRequest, request); err != nil {
				return got, err
			}
			return got, stream.ReceiveRequest(&got)
		}
		name := string(input)
		want := Request{File: &File{Path: name, Target: name}, Command: &Command{Argv: Arguments{name, ""}}}
		if got, err := pass(want); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("names came out as %+v and %+v: %v", got.File, got.Command, err)
		}
		first, err := pass(json.RawMessage(input))
		if err != nil {
			return
		}
		sent, err := json.Marshal(first)
		if err != nil { // Go reads time zones that it does not write
			return
		}
		second, err := pass(first)
		if again, _ := json.Marshal(second); err != nil || !bytes.Equal(sent, again) {
			t.Fatalf("%s came out as %s: %v", sent, again, err)
		}
	})
}
